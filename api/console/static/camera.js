// Camera capture: the native camera app on touch devices, a getUserMedia preview elsewhere.

import { h, createIcon } from "./dom.js";
import { createFilePicker } from "./files.js";
import { createCanvas, encodeCanvas } from "./images.js";
import { openFormDialog, createButton } from "./widgets.js";

const BUTTON_LABEL = "Take a photo";
const CAMERA_WIDTH = 1920;

export function createCameraButton(onFiles) {
  if (!navigator.mediaDevices || matchMedia("(pointer: coarse)").matches) {
    return createFilePicker(BUTTON_LABEL, "camera", { accept: "image/*", capture: "environment" }, onFiles);
  }
  return createButton([createIcon("camera"), BUTTON_LABEL], async () => {
    const file = await capturePhoto();
    if (file) await onFiles([{ path: file.name, file }]);
  });
}

async function capturePhoto() {
  const video = await openCamera();
  try {
    return await openFormDialog(BUTTON_LABEL, video, "Capture", () => captureFrame(video));
  } finally {
    closeCamera(video);
  }
}

/** Return a playing <video> of the camera, the rear one if there is a choice. */
export async function openCamera() {
  if (!navigator.mediaDevices)
    throw new Error("Browsers allow the camera only on HTTPS and loopback addresses.");
  const constraints = { video: { width: CAMERA_WIDTH, facingMode: "environment" } };
  const stream = await navigator.mediaDevices.getUserMedia(constraints).catch(() => {
    throw new Error("There is no camera, or the browser may not use it. Choose an image instead.");
  });
  const video = h("video", { srcObject: stream, muted: true, playsInline: true });
  await video.play().catch((error) => {
    closeCamera(video);
    throw error;
  });
  return video;
}

export function closeCamera(video) {
  for (const track of video.srcObject.getTracks()) track.stop();
}

export function captureFrame(video, maxSide = Infinity) {
  const scale = Math.min(1, maxSide / Math.max(video.videoWidth, video.videoHeight));
  const canvas = createCanvas(video.videoWidth * scale, video.videoHeight * scale);
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  return encodeCanvas(canvas, "photo.jpg", "image/jpeg");
}

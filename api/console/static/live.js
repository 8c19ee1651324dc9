// Continuous recognition from the camera. At most one request is in flight, so frames never queue.

import { captureFrame, closeCamera, openCamera } from "./camera.js";

const MAX_FRAME_SIDE = 960;
const MIN_FRAME_INTERVAL_MS = 200;
const ERROR_BACKOFF_MS = 1000;

/**
 * Open the camera, pass its <video> to `onStart`, and pass frames to `recogniseFrame` until `signal` is aborted.
 * An error of `recogniseFrame` goes to `onError` and does not end the loop. Rejects if the camera fails.
 */
export async function runLiveRecognition(signal, { onStart, recogniseFrame, onError }) {
  const video = await openCamera();
  if (signal.aborted) return closeCamera(video);
  signal.addEventListener("abort", () => closeCamera(video));
  onStart(video);
  for (;;) {
    await new Promise(requestAnimationFrame); // pending while the tab is hidden
    if (signal.aborted) return;
    if (!video.srcObject.active) throw new Error("The camera was disconnected.");
    const interval = sleep(MIN_FRAME_INTERVAL_MS);
    try {
      await recogniseFrame(await captureFrame(video, MAX_FRAME_SIDE));
    } catch (error) {
      if (!signal.aborted) onError(error);
      await sleep(ERROR_BACKOFF_MS);
    }
    await interval;
  }
}

function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

// Image rendering: decoding, lazy thumbnails and rectification.

import { sendRequest, getCollectionPath } from "./api.js";
import { setChildren, h, createIcon } from "./dom.js";

const THUMBNAIL_SIDE = 320;
const RECTIFIED_SIDE = 320;
const MAX_SOURCE_SIDE = 1600;
const BRIGHTNESS_SAMPLE_SIDE = 64;
const MAX_DARK_BRIGHTNESS = 0.35;

const loaders = new WeakMap();
const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      viewportObserver.unobserve(target);
      loaders.get(target)();
    }
  },
  { rootMargin: "300px" },
);

/** Decode `blob` to an <img>. Rejects if the browser does not support the format. */
export async function decodeImage(blob, alt = "") {
  const image = h("img", { src: URL.createObjectURL(blob), alt, draggable: false });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return setAspectRatio(image, image.naturalWidth / image.naturalHeight);
}

/** The styles size the element to its content, so that the transparency checkerboard covers only that. */
function setAspectRatio(element, aspectRatio) {
  element.style.setProperty("--aspect-ratio", aspectRatio);
  return element;
}

/** Whether `image` has transparent pixels and the others are dark, which would be invisible on black. */
export function isDarkOnTransparent(image) {
  const { data } = readPixels(image, createCanvas(BRIGHTNESS_SAMPLE_SIDE, BRIGHTNESS_SAMPLE_SIDE));
  let [brightnessSum, alphaSum, hasTransparency] = [0, 0, false];
  for (let offset = 0; offset < data.length; offset += 4) {
    const alpha = data[offset + 3];
    brightnessSum += (alpha * Math.max(data[offset], data[offset + 1], data[offset + 2])) / 255;
    alphaSum += alpha;
    hasTransparency ||= alpha === 0;
  }
  return hasTransparency && brightnessSum < MAX_DARK_BRIGHTNESS * alphaSum;
}

export async function fetchExampleImage(name, id, size) {
  return decodeImage(
    await sendRequest("GET", `${getCollectionPath(name)}/examples/${id}/image`, {
      query: { size },
      blob: true,
    }),
  );
}

/** Create the element `selector`, which loads the image at `path` when it nears the viewport. */
export function createLazyImage(selector, path, query, alt = "", overlay = null) {
  const frame = h(selector);
  loaders.set(frame, async () => {
    try {
      setChildren(
        frame,
        await decodeImage(await sendRequest("GET", path, { query, blob: true }), alt),
        overlay,
      );
    } catch {
      setChildren(frame, createIcon("image"));
    }
  });
  viewportObserver.observe(frame);
  return frame;
}

export function createThumbnail(name, id, overlay) {
  const path = `${getCollectionPath(name)}/examples/${id}/image`;
  return createLazyImage("div.thumbnail", path, { size: THUMBNAIL_SIDE }, "", overlay);
}

/** Return a canvas that shows the colours under transparent pixels too, or null if the browser cannot. */
export async function decodeWithoutAlpha(blob) {
  if (!globalThis.VideoFrame) return null;
  // Drawing the image directly would premultiply these colours to zero.
  const bitmap = await createImageBitmap(blob, { premultiplyAlpha: "none" });
  const frame = new VideoFrame(bitmap, { timestamp: 0, alpha: "discard" });
  const canvas = createCanvas(bitmap.width, bitmap.height);
  canvas.getContext("2d").drawImage(frame, 0, 0);
  frame.close();
  bitmap.close();
  return canvas;
}

export function createCanvas(width, height) {
  const canvas = h("canvas", {
    width: Math.max(1, Math.round(width)),
    height: Math.max(1, Math.round(height)),
  });
  return setAspectRatio(canvas, canvas.width / canvas.height);
}

export function encodeCanvas(canvas, name, type) {
  return new Promise((resolve) =>
    canvas.toBlob((blob) => resolve(new File([blob], name, { type })), type, 0.95),
  );
}

/** Warp `image` into the example's frame. `transform` is the 3×3 example-to-query homography. */
export function rectifyImage(image, query, transform, example) {
  const sourceScale = Math.min(1, MAX_SOURCE_SIDE / Math.max(query.width, query.height));
  const source = readPixels(image, createCanvas(query.width * sourceScale, query.height * sourceScale));
  const step = Math.max(example.width, example.height) / RECTIFIED_SIDE;
  const canvas = createCanvas(example.width / step, example.height / step);
  const target = new ImageData(canvas.width, canvas.height);
  const [[a, b, c], [d, e, f], [g, i, j]] = transform;
  for (let row = 0; row < target.height; row++) {
    for (let column = 0; column < target.width; column++) {
      const [x, y] = [(column + 0.5) * step - 0.5, (row + 0.5) * step - 0.5];
      const w = g * x + i * y + j;
      const u = ((a * x + b * y + c) / w + 0.5) * sourceScale - 0.5;
      const v = ((d * x + e * y + f) / w + 0.5) * sourceScale - 0.5;
      sampleBilinear(source, u, v, target.data, 4 * (row * target.width + column));
    }
  }
  canvas.getContext("2d").putImageData(target, 0, 0);
  return canvas;
}

function readPixels(image, canvas) {
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return context.getImageData(0, 0, canvas.width, canvas.height);
}

function sampleBilinear({ data, width, height }, u, v, output, outputOffset) {
  if (!(u >= 0 && v >= 0 && u < width - 1 && v < height - 1)) return;
  const [fractionX, fractionY] = [u % 1, v % 1];
  const topLeftOffset = 4 * (Math.floor(v) * width + Math.floor(u));
  const interpolateRow = (start) => data[start] * (1 - fractionX) + data[start + 4] * fractionX;
  for (let channel = 0; channel < 4; channel++) {
    output[outputOffset + channel] =
      interpolateRow(topLeftOffset + channel) * (1 - fractionY) +
      interpolateRow(topLeftOffset + channel + 4 * width) * fractionY;
  }
}

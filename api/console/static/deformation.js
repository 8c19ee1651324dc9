// Affine deformation and Gaussian noise for the playground.

import { createCanvas } from "./images.js";

/**
 * Draw `image` on a canvas whose longer side is `side`. `size` is a percentage of the largest scale.
 * The canvas is a square that holds any rotation or, with `keepFraming`, has the image's own framing.
 */
export function deformImage(image, side, { rotation, shear, size, noise, background, keepFraming }) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const extent = keepFraming ? Math.max(width, height) : Math.hypot(width + Math.abs(shear) * height, height);
  const scale = side / extent;
  const canvas = keepFraming ? createCanvas(width * scale, height * scale) : createCanvas(side, side);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = background;
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.setTransform(
    new DOMMatrix()
      .translate(canvas.width / 2, canvas.height / 2)
      .rotate(rotation)
      .scale((size / 100) * scale)
      .multiply({ c: shear }),
  );
  context.drawImage(image, -width / 2, -height / 2);
  if (noise)
    context.putImageData(
      addGaussianNoise(context.getImageData(0, 0, canvas.width, canvas.height), noise),
      0,
      0,
    );
  return canvas;
}

/** Box-Muller transform. `sigma` is a fraction of the full intensity range. */
function addGaussianNoise(pixels, sigma) {
  const { data } = pixels;
  for (let index = 0; index < data.length; index++) {
    if (index % 4 === 3) continue; // alpha
    data[index] +=
      255 * sigma * Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  }
  return pixels;
}

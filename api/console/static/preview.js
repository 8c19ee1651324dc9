// The preview of a query, in the upright orientation that the server's coordinates refer to.

import { sendRequest } from "./api.js";
import { decodeImage } from "./images.js";

const WEBP_FLAGS_OFFSET = 20;
const WEBP_EXIF_FLAG = 0x08;

/** Decode `file` in the browser if that agrees with the server's `size`, or else have `path` render it. */
export async function loadPreview(file, size, path, filter) {
  const image = (await isWebpWithExif(file)) ? null : await decodeImage(file).catch(() => null);
  if (image?.naturalWidth === size.width && image.naturalHeight === size.height) return image;
  return decodeImage(
    await sendRequest("POST", path, { query: { annotate: true, filter }, body: file, blob: true }),
  );
}

/** Chromium ignores a WebP's EXIF orientation, and the size does not reveal a flip or a 180° rotation. */
async function isWebpWithExif(file) {
  const header = new Uint8Array(await file.slice(0, WEBP_FLAGS_OFFSET + 1).arrayBuffer());
  const isExtendedWebp = /^RIFF.{4}WEBPVP8X/s.test(String.fromCharCode(...header));
  return isExtendedWebp && (header[WEBP_FLAGS_OFFSET] & WEBP_EXIF_FLAG) !== 0;
}

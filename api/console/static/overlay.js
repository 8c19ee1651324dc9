// SVG overlays of outlines and differences, in pixels of the image below them.

import { createSvgElement } from "./dom.js";

const MARKER_RADIUS_FRACTION = 0.024; // of the image's longer side
const NUMBER_FONT_SCALE = 1.2; // this and the next are in marker radii
const CAPTION_OFFSET = 2;

export function createOverlayFrame({ width, height }, ...children) {
  const viewBox = `-0.5 -0.5 ${width} ${height}`; // pixel centres have integer coordinates
  return createSvgElement("svg", { viewBox, class: "outlines" }, children);
}

export function createPolygon(corners, style) {
  const points = corners.join(" ");
  return [
    createSvgElement("polygon", { points, class: "outline-border" }),
    createSvgElement("polygon", { points, class: style }),
  ];
}

/**
 * Draw the `outline` and `differences` of each accepted match and each rejected candidate, and a candidate's
 * `caption`. If there are several, they are numbered in that order.
 */
export function createOutlineOverlay(size, matches, candidates = []) {
  const radius = Math.max(size.width, size.height) * MARKER_RADIUS_FRACTION;
  const items = [...matches, ...candidates];
  const getStyle = (index) => (index < matches.length ? "outline" : "candidate");
  const shapes = items.map(({ outline, differences = [] }, index) => [
    outline && createPolygon(outline, getStyle(index)),
    differences.map((corners) =>
      createSvgElement("polygon", { points: corners.join(" "), class: "difference" }),
    ),
  ]);
  const markers = items.map(
    (item, index) =>
      item.outline && createMarker(item, items.length > 1 && index + 1, radius, getStyle(index)),
  );
  const overlay = createOverlayFrame(size, shapes, markers);
  overlay.ariaHidden = "true";
  return overlay;
}

function createMarker({ outline, caption }, number, radius, style) {
  const [x, y] = [0, 1].map((axis) => outline.reduce((sum, point) => sum + point[axis], 0) / outline.length);
  return createSvgElement(
    "g",
    { class: `${style}-marker`, "font-size": NUMBER_FONT_SCALE * radius },
    number && [
      createSvgElement("circle", { cx: x, cy: y, r: radius }),
      createSvgElement("text", { x, y }, String(number)),
    ],
    caption && createSvgElement("text", { x, y: y + CAPTION_OFFSET * radius, class: "caption" }, caption),
  );
}

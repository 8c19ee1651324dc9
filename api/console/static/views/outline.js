// The editor of an example's outline.

import { sendRequest } from "../api.js";
import { sendWrite } from "../changes.js";
import { createSvgElement, h, setChildren } from "../dom.js";
import { decodeImage, decodeWithoutAlpha } from "../images.js";
import { createOverlayFrame, createPolygon } from "../overlay.js";
import { createButton, openFormDialog } from "../widgets.js";

const IMAGE_SIDE = 1024;
const MIN_CORNER_COUNT = 3;
const MIN_DRAG_PX = 8; // on screen; a shorter movement is a click
const KEY_STEP_FRACTION = 0.005; // of the image's longer side
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const INSTRUCTIONS =
  "Drag a corner, or focus it and press the arrow keys. " +
  "To start again, click the object's corners in order, or drag a box around it.";

/** Resolves to the updated example, or to undefined if the user cancels. */
export async function promptForOutline(page, example) {
  const path = `${page.path}/examples/${example.id}`;
  const blob = await sendRequest("GET", `${path}/image`, { query: { size: IMAGE_SIDE }, blob: true });
  const editor = createPolygonEditor(example, example.outline);
  // The stored image has its region as alpha. The dimmed layer shows what a larger outline would add.
  const layers = [await decodeWithoutAlpha(blob), await decodeImage(blob, "The example")];
  const viewer = h("div.viewer.outline-editor", {}, layers, editor.element);
  let isAutomatic = false;
  const saveOutline = () => {
    const polygon = isAutomatic ? null : editor.getCorners();
    isAutomatic = false;
    if (polygon?.length < MIN_CORNER_COUNT) throw new Error(`Mark at least ${MIN_CORNER_COUNT} corners.`);
    return sendWrite(page.name, "PATCH", path, { json: { polygon } });
  };
  const automaticButton = createButton("Find it automatically", () => {
    isAutomatic = true;
    automaticButton.form.requestSubmit();
  });
  const children = [h("div.heading", {}, h("p.muted", {}, INSTRUCTIONS), automaticButton), viewer];
  return openFormDialog("Redraw the outline", children, "Save", saveOutline, "primary", "wide");
}

function createPolygonEditor({ width, height }, initialCorners) {
  const [polygonLayer, handleLayer] = [createSvgElement("g"), createSvgElement("g")];
  const element = createOverlayFrame({ width, height }, polygonLayer, handleLayer);
  let corners = [...initialCorners];
  let isAppending = false;
  let gesture = null;

  const clampPoint = ([x, y]) => [
    Math.min(Math.max(x, -0.5), width - 0.5),
    Math.min(Math.max(y, -0.5), height - 0.5),
  ];

  function getImagePoint({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(element.getScreenCTM().inverse());
    return clampPoint([x, y]);
  }

  function createHandle(index) {
    const handle = createSvgElement("path", {
      class: "handle",
      tabindex: 0,
      "aria-label": `Corner ${index + 1}`,
    });
    handle.onkeydown = (event) => {
      const direction = KEY_DIRECTIONS[event.key];
      if (!direction) return;
      event.preventDefault();
      const step = KEY_STEP_FRACTION * Math.max(width, height);
      corners[index] = clampPoint(corners[index].map((value, axis) => value + step * direction[axis]));
      drawCorners();
    };
    return handle;
  }

  /** Handles are reused to keep the focus. Each is a zero-length stroke, whose size does not scale. */
  function drawCorners() {
    setChildren(polygonLayer, createPolygon(corners, "outline"));
    if (handleLayer.children.length !== corners.length)
      setChildren(
        handleLayer,
        corners.map((_, index) => createHandle(index)),
      );
    corners.forEach((corner, index) => handleLayer.children[index].setAttribute("d", `M${corner}h0.001`));
  }

  element.onpointerdown = (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    gesture = { start: event, cornerIndex: [...handleLayer.children].indexOf(event.target), isDrag: false };
  };
  element.onpointermove = (event) => {
    if (!gesture) return;
    const { start, cornerIndex } = gesture;
    gesture.isDrag ||=
      Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) >= MIN_DRAG_PX;
    if (cornerIndex >= 0) corners[cornerIndex] = getImagePoint(event);
    else if (gesture.isDrag)
      [corners, isAppending] = [buildBox(getImagePoint(start), getImagePoint(event)), false];
    drawCorners();
  };
  element.onpointerup = (event) => {
    if (gesture?.cornerIndex === -1 && !gesture.isDrag) {
      corners = [...(isAppending ? corners : []), getImagePoint(event)];
      isAppending = true;
      drawCorners();
    }
  };
  element.onlostpointercapture = () => (gesture = null);
  drawCorners();
  return { element, getCorners: () => corners };
}

function buildBox([left, top], [right, bottom]) {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

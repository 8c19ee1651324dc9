// Deform an example with sliders, and classify it as it changes.

import { sendRequest } from "../api.js";
import { deformImage } from "../deformation.js";
import { setChildren, h } from "../dom.js";
import { createCanvas, fetchExampleImage, isDarkOnTransparent, encodeCanvas } from "../images.js";
import { createOutlineOverlay } from "../overlay.js";
import { createButton, createNotice, createField, createSelect } from "../widgets.js";
import { EMBEDDED_METHOD_NOTE, getAcceptedMatches, createBanner, createResultBanner } from "./results.js";

const CANVAS_SIDE = 512;
const MAX_LISTED_CLASSES = 200;
const BUSY_BANNER_DELAY_MS = 250; // fast responses replace the result without flicker
const SLIDERS = [
  { name: "rotation", title: "Rotation", min: -180, max: 180, step: 1, unit: "°" },
  { name: "shear", title: "Shear", min: -1, max: 1, step: 0.01, unit: "" },
  { name: "size", title: "Size", min: 20, max: 100, step: 1, unit: "%" },
  { name: "noise", title: "Noise", min: 0, max: 0.8, step: 0.01, unit: " σ" },
];
const INITIAL_VALUES = { rotation: 30, shear: 0.25, size: 85, noise: 0.1 };
const IDENTITY_VALUES = { rotation: 0, shear: 0, size: 100, noise: 0 };
const RANDOM_RANGES = { rotation: [-180, 180], shear: [-0.7, 0.7], size: [60, 100], noise: [0, 0.55] };
const BACKGROUNDS = [
  ["black", "Black"],
  ["grey", "Grey"],
  ["white", "White"],
];

export async function renderPlaygroundView(page) {
  // The embedded method has no affine invariance, so it starts from the undeformed example.
  const isEmbedded = page.collection.method === "embedded";
  const initialValues = isEmbedded ? IDENTITY_VALUES : INITIAL_VALUES;
  const viewer = h("div.viewer", {}, createCanvas(CANVAS_SIDE, CANVAS_SIDE));
  const showBusyBanner = () =>
    setChildren(resultPanel, createBanner("neutral", "Recognising…", "Waiting for the result."));
  const resultPanel = h("div", { "aria-live": "polite" });
  const controls = h(
    "form.card.stack",
    { oninput: updateResult },
    await createExampleField(page),
    SLIDERS.map((slider) => createSlider(slider, initialValues[slider.name])),
  );
  const methodNote =
    isEmbedded && createNotice(`${EMBEDDED_METHOD_NOTE} Expect “Unknown” as you deform one.`, "neutral");
  const layout = h("div.split.playground", {}, viewer, h("div.stack", {}, resultPanel, controls));
  const { elements } = controls;
  let isBackgroundChosen = false;
  let [shownId, image, isBusy, isStale] = [null, null, false, false];

  async function classifyExample() {
    if (shownId !== elements.example.value) {
      const id = elements.example.value;
      [image, shownId] = [await fetchExampleImage(page.name, id), id];
      if (!isBackgroundChosen) elements.background.value = isDarkOnTransparent(image) ? "white" : "black";
    }
    const values = Object.fromEntries(SLIDERS.map(({ name }) => [name, elements[name].valueAsNumber]));
    const deformedCanvas = deformImage(image, CANVAS_SIDE, {
      ...values,
      background: elements.background.value,
      keepFraming: isEmbedded,
    });
    const result = await sendRequest("POST", `${page.path}/classify`, {
      body: await encodeCanvas(deformedCanvas, "view.png", "image/png"),
    });
    // Shown after the response, so that the image and the outline always match.
    Object.assign(deformedCanvas, { role: "img", ariaLabel: "The deformed example" });
    setChildren(viewer, deformedCanvas, createOutlineOverlay(result, getAcceptedMatches(result)));
    return createResultBanner(result);
  }

  /** At most one request is in flight. Changes made meanwhile are coalesced into the next. */
  async function updateResult() {
    for (const { name, unit } of SLIDERS) elements[`${name}Shown`].value = elements[name].value + unit;
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    layout.ariaBusy = "true";
    while (isStale && !page.signal.aborted) {
      isStale = false;
      const timer = setTimeout(showBusyBanner, BUSY_BANNER_DELAY_MS);
      const banner = await classifyExample().catch((error) =>
        createBanner("error", "Recognition failed", error.message),
      );
      clearTimeout(timer);
      setChildren(resultPanel, banner);
    }
    layout.ariaBusy = null;
    isBusy = false;
  }

  function setSliders(getValue) {
    for (const { name } of SLIDERS) elements[name].value = getValue(name);
    updateResult();
  }

  controls.append(
    createField(
      "Background",
      createSelect(BACKGROUNDS, { name: "background", oninput: () => (isBackgroundChosen = true) }),
    ),
    h(
      "div.actions",
      {},
      createButton("Shuffle", () => setSliders((name) => sampleUniform(...RANDOM_RANGES[name]))),
      createButton("Reset", () => setSliders((name) => IDENTITY_VALUES[name])),
    ),
  );
  showBusyBanner();
  updateResult();
  return h("div.stack", {}, methodNote, layout);
}

function sampleUniform(min, max) {
  return min + (max - min) * Math.random();
}

async function createExampleField(page) {
  const { classes } = await sendRequest("GET", `${page.path}/classes`, {
    query: { limit: MAX_LISTED_CLASSES },
  });
  const options = classes.map((item) => [item.example, item.label]);
  if (page.argument) {
    const example = await sendRequest("GET", `${page.path}/examples/${encodeURIComponent(page.argument)}`);
    options.unshift([example.id, `${example.label} (chosen example)`]);
  }
  return createField("Example", createSelect(options, { name: "example" }));
}

function createSlider({ name, title, min, max, step }, value) {
  const input = h("input", { type: "range", name, min, max, step, value, "aria-label": title });
  return h(
    "div.slider",
    {},
    h("span", {}, title),
    input,
    h("output", { name: `${name}Shown`, "aria-live": "off" }),
  );
}

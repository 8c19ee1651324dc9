// Classification and detection of a query from a file, the clipboard or the camera.

import { sendRequest } from "../api.js";
import { createCameraButton } from "../camera.js";
import { sendWrite } from "../changes.js";
import { setChildren, h, createIcon } from "../dom.js";
import { listenForFiles, createFilePicker } from "../files.js";
import { runLiveRecognition } from "../live.js";
import { createFilterControl } from "../metadata.js";
import { loadPreview } from "../preview.js";
import { formatQuery } from "../routes.js";
import { openFormDialog, createNotice, createButton, createField, showToast } from "../widgets.js";
import {
  EMBEDDED_METHOD_NOTE,
  getAcceptedMatches,
  createBanner,
  createClassificationSummary,
  createDetectionSummary,
  createMatchComparison,
  createResultOverlay,
  createRunnerUpRanking,
} from "./results.js";

export function renderRecogniseView(page) {
  const dropZone = h(
    "section.drop-zone.expanded",
    {},
    h("div.feature-icon", {}, createIcon("scan")),
    h("div", {}, h("h2", {}, "Drop or paste an image"), h("p.muted", {}, getQueryHint(page.collection))),
  );
  const resultPanel = h("div.stack", { "aria-live": "polite" });
  const layout = h("div.split", {}, dropZone, resultPanel);
  const modes = createModeSwitch(runQuery);
  const liveButton = h("button.secondary", { type: "button", onclick: toggleLiveMode });
  const getPath = () => `${page.path}/${modes.querySelector(":checked").value}`;
  let filter = page.query.getAll("filter");
  let file;
  let latestRequestId = 0;
  let liveController = null;

  function showResult(preview, content) {
    setChildren(layout, preview, setChildren(resultPanel, content)).ariaBusy = null;
  }

  async function runQuery() {
    if (!file || liveController) return;
    const requestId = ++latestRequestId;
    layout.ariaBusy = "true";
    setChildren(resultPanel, createBanner("neutral", "Recognising…", file.name));
    const [preview, content] = await renderQueryResult(page, file, getPath(), filter, runQuery).catch(
      (error) => [dropZone, createErrorBanner(error)],
    );
    if (requestId === latestRequestId) showResult(preview, content);
  }

  function selectQuery(files) {
    if (files.length > 1) showToast(`Only the first of ${files.length} files is shown.`, "warning");
    setLiveController(null);
    file = files[0].file;
    return runQuery();
  }

  function setFilter(terms) {
    filter = terms;
    history.replaceState(null, "", `#/${page.name}/recognise${formatQuery({ filter })}`);
    runQuery();
  }

  function setLiveController(controller) {
    liveController?.abort();
    liveController = controller;
    setChildren(liveButton, createIcon(controller ? "stop" : "video"), controller ? "Stop" : "Live");
    resultPanel.ariaLive = controller ? "off" : "polite"; // a screen reader cannot keep up with every frame
  }

  /** Stopping keeps the last frame as the query, with its full result. */
  async function toggleLiveMode() {
    if (liveController) {
      setLiveController(null);
      return file ? runQuery() : showResult(dropZone, null);
    }
    setLiveController(new AbortController());
    const signal = AbortSignal.any([liveController.signal, page.signal]);
    const overlay = h("div");
    latestRequestId++;
    file = null;
    showResult(
      dropZone,
      createBanner("neutral", "Starting the camera…", "The browser may ask for permission."),
    );
    try {
      await runLiveRecognition(signal, {
        onStart: (video) =>
          showResult(h("div.viewer", {}, video, overlay), createBanner("neutral", "Recognising…", "Live")),
        async recogniseFrame(frame) {
          const result = await sendRequest("POST", getPath(), { query: { filter }, body: frame });
          if (signal.aborted) return;
          file = frame;
          setChildren(overlay, createResultOverlay(result));
          // Without `writable`, no thumbnail is fetched for each frame.
          const summary = result.objects
            ? createDetectionSummary({ ...page, writable: false }, result)
            : createClassificationSummary(result);
          setChildren(resultPanel, summary);
        },
        onError(error) {
          setChildren(overlay);
          setChildren(resultPanel, createErrorBanner(error));
        },
      });
    } catch (error) {
      if (signal.aborted) return;
      setLiveController(null);
      showResult(dropZone, createErrorBanner(error));
    }
  }

  setLiveController(null);
  listenForFiles(layout, page.signal, selectQuery);
  const sources = h(
    "div.actions",
    {},
    createFilePicker("Choose an image", "image", {}, selectQuery, "primary"),
    createCameraButton(selectQuery),
    liveButton,
  );
  const toolbar = h("div.heading.toolbar", {}, sources, createFilterControl(page, filter, setFilter), modes);
  return h("div.stack", {}, toolbar, layout);
}

function createErrorBanner(error) {
  return createBanner("error", "Recognition failed", error.message);
}

/** `collection` is undefined for a classify-only key. */
function getQueryHint(collection) {
  if (collection?.method === "embedded") return EMBEDDED_METHOD_NOTE;
  if (collection?.method === "plain") return "One object on a black background, at any angle or size.";
  if (collection?.scene_search === false) return "Any angle or size, on a uniform background.";
  return "Any angle, size or background.";
}

function createModeSwitch(onchange) {
  const createModeOption = (value, text) =>
    h(
      "label",
      {},
      h("input", { type: "radio", name: "mode", value, checked: value === "classify", onchange }),
      text,
    );
  const modes = [createModeOption("classify", "One object"), createModeOption("detect", "Every object")];
  return h("div.segmented-control", { role: "radiogroup", "aria-label": "What to find" }, modes);
}

async function renderQueryResult(page, file, path, filter, repeatQuery) {
  const result = await sendRequest("POST", path, { query: { filter, crop: true }, body: file });
  const image = await loadPreview(file, result, path, filter);
  image.alt = "The query";
  const viewer = h("div.viewer", {}, image, createResultOverlay(result));
  const methodNote =
    !(result.objects ?? getAcceptedMatches(result)).length &&
    page.collection?.method === "embedded" &&
    createNotice(EMBEDDED_METHOD_NOTE, "neutral");
  if (result.objects) return [viewer, [createDetectionSummary(page, result), methodNote]];
  // Under a filter, an unknown object may be an enrolled one that the filter excludes.
  const filterNote =
    result.label === null &&
    filter.length > 0 &&
    createNotice("Only classes that pass the filter were considered.", "neutral");
  const enrolAction =
    result.reason === "unknown" && page.writable && !filterNote && createEnrolButton(page, file, repeatQuery);
  return [
    viewer,
    [
      createClassificationSummary(result),
      methodNote,
      filterNote,
      enrolAction,
      await createMatchComparison(page, image, result, result.matches[0]),
      createRunnerUpRanking(page, result),
    ],
  ];
}

function createEnrolButton(page, file, repeatQuery) {
  const promptAndEnrol = async () => {
    const label = h("input", { required: true, autofocus: true });
    const uploadExample = () =>
      sendWrite(page.name, "POST", `${page.path}/examples`, {
        query: { label: label.value, filename: file.name },
        body: file,
      });
    const hint = "An existing label adds the image to that class.";
    const response = await openFormDialog(
      "Enrol this image",
      createField("Label", label, hint),
      "Enrol",
      uploadExample,
    );
    if (!response) return;
    showToast(`Enrolled as ${response.examples[0].label}.`);
    for (const { message } of response.warnings) showToast(message, "warning");
    await repeatQuery();
  };
  return createButton([createIcon("plus"), "Enrol this image"], promptAndEnrol);
}

// The Evaluate tab: submission of labelled photographs, and the collection's evaluations.

import { createIcon, formatCount, h, setChildren } from "../dom.js";
import { createSkipNotices } from "../enrolment/outcome.js";
import { listQueries } from "../evaluation/queries.js";
import { submitEvaluation } from "../evaluation/upload.js";
import { notifyChange } from "../changes.js";
import { createDropZone } from "../files.js";
import { createField, createNotice } from "../widgets.js";
import { createJobList } from "./jobs.js";

const DEFAULT_ERROR_PERCENT = 1;
const DROP_HINT =
  "Label them as for enrolment. Include some objects that are not enrolled, to measure false accepts.";

// Upload cards by collection name. They outlive the view, so an outcome survives navigation.
const uploadPanels = new Map();

export async function renderEvaluateView(page) {
  if (!uploadPanels.has(page.name)) uploadPanels.set(page.name, h("div.stack.compact"));
  const uploadPanel = uploadPanels.get(page.name);
  const jobList = await createJobList(page, (job) => job.kind === "evaluation");
  const errorRateInput = h("input", {
    type: "number",
    min: 0,
    max: 100,
    step: "any",
    value: DEFAULT_ERROR_PERCENT,
    required: true,
  });

  async function evaluateFiles(files) {
    if (!errorRateInput.reportValidity()) return;
    const request = { collection: page.name, max_error_rate: errorRateInput.valueAsNumber / 100 };
    const items = await listQueries(files);
    if (!items) return;
    await uploadWithCard(uploadPanel, request, items);
    notifyChange(page.name);
  }

  page.onChange = jobList.refresh;
  const hint =
    "The evaluation suggests the minimum score that keeps wrong labels and false accepts within it.";
  return h(
    "div.stack",
    {},
    createDropZone(page.signal, "Evaluate on your own photographs", DROP_HINT, evaluateFiles),
    h("div.short-field", {}, createField("Highest error rate (%)", errorRateInput, hint)),
    uploadPanel,
    jobList.element,
  );
}

/** The card is removed at the end, unless it has an error or skipped files to show. */
async function uploadWithCard(panel, request, items) {
  const header = h("div.heading", {}, h("strong", {}, `Upload of ${formatCount(items.length, "file")}`));
  const progressBar = h("progress", { value: 0, "aria-label": "Upload" });
  const card = h("section.card.stack.compact", { "aria-label": "Upload" }, header, progressBar);
  const skipped = [];
  const confirmUnload = (event) => event.preventDefault();
  panel.prepend(card);
  addEventListener("beforeunload", confirmUnload);
  const error = await submitEvaluation(request, items, {
    onProgress: (fraction) => (progressBar.value = fraction),
    onSkip: (file) => skipped.push(file),
  }).catch((error) => error);
  removeEventListener("beforeunload", confirmUnload);
  if (!error && !skipped.length) return card.remove();
  header.append(
    h("button.borderless", { "aria-label": "Dismiss", onclick: () => card.remove() }, createIcon("close")),
  );
  setChildren(
    card,
    header,
    error && createNotice(`The evaluation was not started. ${error.message}`),
    createSkipNotices(skipped),
  );
}

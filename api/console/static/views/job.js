// A job's card: progress, result and actions.

import { sendRequest, startJob } from "../api.js";
import { createEvaluationActions, createEvaluationDetails, createRateFigures } from "../evaluation/result.js";
import { formatDetail } from "../messages.js";
import { h, formatPercent } from "../dom.js";
import {
  openFormDialog,
  createButton,
  confirmDeletion,
  openDialog,
  downloadBlob,
  createNotice,
} from "../widgets.js";

const TITLES = {
  comparison: "Comparison",
  robustness: "Robustness study",
  refit: "Change of method",
  evaluation: "Evaluation",
};
const STATUS_STYLES = {
  queued: "neutral",
  running: "warning",
  succeeded: "success",
  failed: "error",
  cancelled: "neutral",
};
// The titles are those of the report's table of finalists.
const COLUMNS = {
  accuracy: "Test: top-1",
  accepted: "Test: correct label",
  deformed_accuracy: "Deformed: top-1",
  strangers_accepted: "False accepts",
};

export function isFinished({ status }) {
  return status !== "queued" && status !== "running";
}

export function createJobCard(page, job, onChange, isExpanded) {
  const startTime = new Date(job.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const badge = h(`span.badge.${STATUS_STYLES[job.status]}`, {}, job.status);
  const { result } = job;
  const isEvaluation = result?.kind === "evaluation";
  return h(
    "article.card.stack",
    { "aria-label": TITLES[job.kind] },
    h("div.heading.title", {}, h("h2", {}, TITLES[job.kind]), badge, h("p.muted", {}, startTime)),
    !isFinished(job) &&
      h("div.stack.compact", {}, h("progress", { "aria-label": "Progress" }), h("p.muted.job-stage")),
    job.error && createNotice(formatDetail(job.error)),
    isEvaluation && createRateFigures(result),
    result &&
      h(
        "div.stack.compact.summary",
        {},
        result.summary.map((sentence) => h("p", {}, sentence)),
      ),
    result?.finalists && createFinalistTable(result),
    h("div.actions", {}, createJobActions(page, job, onChange)),
    isEvaluation && createEvaluationDetails(page, job, isExpanded),
  );
}

export function showProgress(card, job) {
  if (!isFinished(job)) {
    card.querySelector("progress").value = job.progress;
    card.querySelector(".job-stage").textContent = `${Math.round(100 * job.progress)}% · ${job.stage}`;
  }
  return card;
}

function createJobActions(page, job, onChange) {
  const path = `v1/jobs/${job.id}`;
  const createActionButton = (label, action, style) =>
    createButton(label, async () => (await action()) && onChange(), style);
  if (!isFinished(job)) return createActionButton("Cancel", () => sendRequest("POST", `${path}/cancel`));
  const fetchReport = (format) => sendRequest("GET", `${path}/report.${format}`, { blob: true });
  const createDownloadButton = (format) =>
    createButton(
      format.toUpperCase(),
      async () => downloadBlob(await fetchReport(format), `${job.collection}-${job.kind}.${format}`),
      "borderless",
    );
  const deletionText =
    job.kind === "evaluation"
      ? "Its report and photographs are deleted with it."
      : "Its report is deleted with it.";
  const confirmAndDelete = () =>
    confirmDeletion("Delete this job?", deletionText, () => sendRequest("DELETE", path));
  const recommendation = job.result?.recommendation;
  return [
    recommendation && createActionButton("Apply the winner", () => confirmRefit(recommendation), "primary"),
    job.result?.kind === "evaluation" && createEvaluationActions(page, job),
    job.reports.html && [
      createButton("Read the report", async () => showReport(job, await fetchReport("html"))),
      ["html", "csv", "json"].map(createDownloadButton),
    ],
    createActionButton("Delete", confirmAndDelete, "borderless.destructive"),
  ];
}

function confirmRefit({ name, refit }) {
  const text = `The collection will be served by ${name}. The current method stays in use until the new one is ready.`;
  return openFormDialog("Apply the winner?", h("p", {}, text), "Apply", () => startJob(refit));
}

async function showReport(job, page) {
  openDialog(
    TITLES[job.kind],
    h("iframe", { title: "Report", sandbox: "", srcdoc: await page.text() }),
    "full",
  );
}

function createFinalistTable(result) {
  const createRow = (finalist) =>
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        finalist.name,
        finalist.name === result.recommendation.name && h("span.badge.success", {}, "winner"),
      ),
      Object.keys(COLUMNS).map((column) => h("td", {}, formatPercent(finalist[column]))),
    );
  const headerRow = h(
    "tr",
    {},
    ["Method", ...Object.values(COLUMNS)].map((title) => h("th", { scope: "col" }, title)),
  );
  const table = h("table", {}, h("thead", {}, headerRow), h("tbody", {}, result.finalists.map(createRow)));
  return h("div.scroll", { tabIndex: 0, role: "region", "aria-label": "Finalists" }, table);
}

// An evaluation's figures, plot and suggested threshold.

import { startJob } from "../api.js";
import { fetchSameCollection, sendWrite } from "../changes.js";
import { formatPercent, h } from "../dom.js";
import { createLazyImage } from "../images.js";
import { createButton, showToast } from "../widgets.js";
import { createFailureGallery } from "./failures.js";

const RATES = {
  accepted: ["Correct label", "enrolled"],
  wrong: ["Wrong label", "enrolled"],
  false_accepts: ["False accepts", "unenrolled"],
  top1: ["Best match correct", "enrolled"],
};

export function createRateFigures(result) {
  const figures = Object.entries(RATES).map(([name, [title, population]]) => {
    const { count, total, rate, low, high } = result[name];
    const notes = total
      ? [
          `${count} of ${total} ${population}`,
          `95% interval: ${formatPercent(low)} to ${formatPercent(high)}`,
        ]
      : [`No ${population} object was photographed`];
    const value = h("strong", {}, total ? formatPercent(rate) : "–");
    return h(
      "div",
      { role: "group", "aria-label": title },
      h("h3", {}, title),
      value,
      notes.map((note) => h("small", {}, note)),
    );
  });
  return h("div.figures", {}, figures);
}

/** Return the card's sections below the summary. Images load only when their section is open and visible. */
export function createEvaluationDetails(page, job, isExpanded) {
  const plot = createLazyImage(
    "div.plot",
    `v1/jobs/${job.id}/plot.png`,
    {},
    "The three rates against the minimum score",
  );
  return [
    h("details", { open: isExpanded }, h("summary", {}, "Rates against the minimum score"), plot),
    createFailureGallery(page, job, isExpanded),
  ];
}

export function createEvaluationActions(page, job) {
  const { threshold } = job.result;
  const applyThreshold = async () => {
    await fetchSameCollection(page.collection); // PUT would recreate a deleted collection
    await sendWrite(page.name, "PUT", page.path, { json: { min_score: threshold.min_score } });
    showToast(`The minimum score is now ${threshold.min_score}. Settings can change it.`);
  };
  const startComparison = async () => {
    await startJob({ kind: "comparison", collection: page.name, evaluation: job.id });
    if (!page.signal.aborted) location.hash = `#/${page.name}/studies`;
  };
  return [
    threshold && createButton(`Set the minimum score to ${threshold.min_score}`, applyThreshold, "primary"),
    createButton("Compare methods", startComparison),
  ];
}

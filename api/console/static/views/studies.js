// The Studies tab: study submission, and the collection's studies and refits.

import { startJob } from "../api.js";
import { h } from "../dom.js";
import { createEmptyState, createField, createForm, createSelect } from "../widgets.js";
import { createJobList } from "./jobs.js";

export async function renderStudiesView(page) {
  const noJobs = createEmptyState(
    "chart",
    "No studies yet",
    "A study runs in the background. You can leave and come back.",
  );
  const jobList = await createJobList(page, (job) => job.kind !== "evaluation", noJobs);
  const startStudy = async (request) => {
    await startJob({ ...request, collection: page.name });
    await jobList.refresh();
  };
  return h(
    "div.stack",
    {},
    h("div.two-columns", {}, createComparisonCard(startStudy), createRobustnessCard(startStudy)),
    jobList.element,
  );
}

function createComparisonCard(startStudy) {
  const split = createSelect([
    ["even", "Evenly spaced, in file-name order"],
    ["random", "At random"],
    ["grouped", "In groups that share a file-name prefix"],
  ]);
  const text =
    "Scores descriptors and embeddings on views that they were not fitted to, and recommends one. Needs a few examples of each class; with one, use “Compare methods” on an evaluation.";
  const submitStudy = () => startStudy({ kind: "comparison", split: { kind: split.value } });
  return createStudyCard(
    "Which method suits this set?",
    text,
    createForm(createField("Training views", split), "Start a comparison", submitStudy),
  );
}

function createRobustnessCard(startStudy) {
  const preset = createSelect([
    ["quick", "Quick: 5 runs"],
    ["paper", "The paper's protocol: 50 runs"],
  ]);
  const text =
    "Deforms your images, adds more and more noise, and plots the accuracy. One example of each class is enough.";
  const submitStudy = () => startStudy({ kind: "robustness", preset: preset.value });
  return createStudyCard(
    "How much noise can it take?",
    text,
    createForm(createField("Size", preset), "Start a robustness study", submitStudy),
  );
}

function createStudyCard(title, text, content) {
  return h("section.card.stack.compact.study", {}, h("h2", {}, title), h("p.muted", {}, text), content);
}

// An evaluation's failed photographs, each of which can be enrolled as an example.

import { sendWrite } from "../changes.js";
import { formatCount, h } from "../dom.js";
import { createLazyImage, createThumbnail } from "../images.js";
import { getClassAddress } from "../routes.js";
import { formatHints, formatRejection } from "../views/results.js";
import { createButton, createField, createFigure, openFormDialog, showToast } from "../widgets.js";

const PAGE_SIZE = 6;
const QUERY_SIDE = 480;
const OUTCOME_TITLES = { wrong: "Wrong label", false_accept: "False accept" };

export function createFailureGallery(page, job, isExpanded) {
  const { failures, failure_count: failureCount } = job.result;
  if (!failureCount) return null;
  const grid = h("div.two-columns.failures");
  const showNextPage = () => {
    const start = grid.children.length;
    grid.append(
      ...failures.slice(start, start + PAGE_SIZE).map((failure) => createFailureCard(page, job, failure)),
    );
    moreButton.hidden = grid.children.length === failures.length;
  };
  const moreButton = createButton("Show more", showNextPage);
  showNextPage();
  const limitNote =
    failureCount > failures.length && ` (the first ${failures.length}; the CSV report has all)`;
  const title = h("summary", {}, formatCount(failureCount, "failure"), limitNote);
  return h("details", { open: isExpanded }, title, h("div.stack", {}, grid, moreButton));
}

function createFailureCard(page, job, failure) {
  const { filename, labels, outcome, reason, hints, match, expected_example: expectedExample } = failure;
  const path = `v1/jobs/${job.id}/queries/${failure.id}`;
  const badge =
    outcome === "rejected"
      ? h("span.badge.warning", {}, formatRejection(reason))
      : h("span.badge.error", {}, OUTCOME_TITLES[outcome]);
  const query = createLazyImage(
    "div.thumbnail",
    `${path}/image`,
    { size: QUERY_SIDE, annotate: true },
    filename,
  );
  const labelText = labels.join(", ");
  return h(
    "section.card.stack.compact",
    { "aria-label": filename },
    h("div.heading", {}, h("strong", {}, filename), badge),
    h(
      "div.pair",
      {},
      createFigure(query, labelText ? `Photograph of ${labelText}` : "Photograph"),
      match?.example &&
        createFigure(
          createThumbnail(page.name, match.example),
          `Best match: ${match.label}, ${match.score.toFixed(2)}`,
        ),
      expectedExample &&
        !labels.includes(match?.label) &&
        createFigure(createThumbnail(page.name, expectedExample), `Expected: ${labelText}`),
    ),
    formatHints(hints).map((text) => h("small", {}, text)),
    h("div.actions", {}, createEnrolButton(page, path, labels)),
  );
}

function createEnrolButton(page, path, labels) {
  const enrolQuery = (label) => sendWrite(page.name, "POST", `${path}/enrol`, { json: { label } });
  const promptAndEnrol = () => {
    const input = h("input", { value: labels[0] ?? "", required: true, autofocus: true });
    return openFormDialog("Enrol this photograph", createField("Label", input), "Enrol", () =>
      enrolQuery(input.value),
    );
  };
  const button = createButton("Enrol as an example", async () => {
    const enrolment = await (labels.length === 1 ? enrolQuery(labels[0]) : promptAndEnrol());
    if (!enrolment) return;
    const [{ label, class_id: classId }] = enrolment.examples;
    const link = h(
      "a.link",
      { href: getClassAddress(page.name, classId) },
      `Enrolled as ${label}. Check its outline`,
    );
    const hasFocus = document.activeElement === button;
    button.replaceWith(link);
    if (hasFocus) link.focus();
    for (const { message } of enrolment.warnings) showToast(message, "warning");
  });
  return button;
}

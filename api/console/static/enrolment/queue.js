// The enrolment queue. Its panel outlives the views, so progress and outcomes survive navigation.

import { notifyChange } from "../changes.js";
import { createIcon, formatCount, h, setChildren } from "../dom.js";
import { createOutcomeNotices } from "./outcome.js";
import { enrolFiles } from "./upload.js";

export const enrolmentPanel = h("div.stack.compact.enrolments");

let queueTail = Promise.resolve();
let pendingCount = 0;

addEventListener("beforeunload", (event) => pendingCount > 0 && event.preventDefault());

/** Enrol `files` after the earlier enrolments, and return the outcome. Its card stays until dismissed. */
export function enqueueEnrolment(collection, files) {
  const distinctFiles = [...new Set(files.map((item) => item.file).filter(Boolean))]; // an item may be a row
  const source =
    distinctFiles.length === 1 ? distinctFiles[0].name : formatCount(distinctFiles.length, "file");
  const title = `Enrolment of ${source} in “${collection.name}”`;
  const header = h("div.heading", {}, h("a", { href: `#/${collection.name}/classes` }, title));
  const statusText = h("p.muted", {}, "Waiting for the previous enrolment…");
  const progressBar = h("progress", { value: 0, "aria-label": "Enrolment" });
  const card = h(
    "article.card.stack.compact",
    { "aria-label": "Enrolment" },
    header,
    statusText,
    progressBar,
  );
  const showProgress = (fraction) => {
    statusText.textContent = fraction < 1 ? "Uploading…" : "Storing the examples…";
    if (fraction < 1) progressBar.value = fraction;
    else progressBar.removeAttribute("value");
  };
  enrolmentPanel.prepend(card);
  pendingCount++;
  queueTail = queueTail.then(async () => {
    showProgress(0);
    const outcome = await enrolFiles(collection, files, showProgress);
    pendingCount--;
    header.append(
      h("button.borderless", { "aria-label": "Dismiss", onclick: () => card.remove() }, createIcon("close")),
    );
    setChildren(card, header, createOutcomeNotices(collection.name, outcome));
    notifyChange(collection.name);
    return outcome;
  });
  return queueTail;
}

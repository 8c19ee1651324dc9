// Notices that summarise a finished enrolment.

import { formatCount, h } from "../dom.js";
import { isManifestRow } from "../messages.js";
import { getClassAddress } from "../routes.js";
import { createNotice } from "../widgets.js";

const MAX_LISTED_ITEMS = 200;
const MAX_EXPANDED_ITEMS = 5;

export function createOutcomeNotices(name, { examples, skipped, warnings, error }) {
  const newCount = examples.filter((example) => !example.duplicate).length;
  const duplicateCount = examples.length - newCount;
  const duplicateText = duplicateCount ? `; ${duplicateCount} already enrolled` : "";
  const classIds = new Map(examples.map((example) => [example.id, example.class_id]));
  const listWarnings = (hasLookalikes) => {
    const selected = warnings.filter((warning) => warning.lookalikes.length > 0 === hasLookalikes);
    return [...new Map(selected.map((warning) => [warning.message, warning.example]))].map(
      ([message, id]) => [
        `${message} `,
        h("a.link", { href: getClassAddress(name, classIds.get(id)) }, "Open the class"),
      ],
    );
  };
  return [
    examples.length > 0 &&
      createNotice(`Enrolled ${formatCount(newCount, "new example")}${duplicateText}.`, "success"),
    !examples.length && !error && createNotice("No images were enrolled.", "warning"),
    error && createNotice(`Enrolment stopped. ${error.message} It is safe to add the same files again.`),
    createSkipNotices(skipped),
    createListNotice("Some classes cannot be told apart", listWarnings(true)),
    createListNotice("Some examples are unlikely to be recognised", listWarnings(false)),
  ];
}

export function createSkipNotices(skipped) {
  const { rows = [], files = [] } = Object.groupBy(skipped, ({ filename }) =>
    isManifestRow(filename) ? "rows" : "files",
  );
  const formatLine = ({ filename, reason }) => `${filename}: ${reason}`;
  return [
    createListNotice(
      `${formatCount(rows.length, "row")} of the manifest cannot be used`,
      rows.map(formatLine),
    ),
    createListNotice(`Skipped ${formatCount(files.length, "file")}`, files.map(formatLine)),
  ];
}

function createListNotice(title, lines) {
  if (!lines.length) return null;
  const items = lines.slice(0, MAX_LISTED_ITEMS).map((line) => h("li", {}, line));
  if (lines.length > MAX_LISTED_ITEMS) items.push(h("li", {}, `and ${lines.length - MAX_LISTED_ITEMS} more`));
  const details = h(
    "details",
    { open: lines.length <= MAX_EXPANDED_ITEMS },
    h("summary", {}, title),
    h("ul", {}, items),
  );
  return createNotice(details, "warning");
}

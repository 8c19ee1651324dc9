// Labels, regions and metadata from a CSV or JSON Lines manifest. The server parses it.

import { sendRequest } from "../api.js";
import { formatCount, h } from "../dom.js";
import { createNotice, openFormDialog } from "../widgets.js";

const SPREADSHEET_SUFFIX = /\.(csv|tsv|jsonl|ndjson)$/i;

/**
 * Return an item for each row and each skipped file, null if the paths give the labels, or undefined if the
 * user cancels. `manifestPath` is the server's choice. A single spreadsheet of another name is offered instead.
 */
export async function applyManifest(files, manifestPath) {
  const spreadsheets = files.filter(({ path }) =>
    manifestPath ? path === manifestPath : SPREADSHEET_SUFFIX.test(path),
  );
  if (spreadsheets.length !== 1) return null;
  const [manifest] = spreadsheets;
  let items;
  try {
    items = await fetchManifestItems(files, manifest);
  } catch (error) {
    if (![413, 422].includes(error.status)) throw error;
    if (manifestPath) return (await confirmWithoutManifest(manifest, error)) && null;
    return null;
  }
  return manifestPath ? items : offerManifest(manifest, items);
}

async function fetchManifestItems(files, manifest) {
  const json = { paths: files.map((item) => item.path), manifest: await manifest.file.text() };
  const response = await sendRequest("POST", "v1/labels", { json });
  const items = files.flatMap((item, index) => {
    const { entries, skip_reason: skipReason } = response.files[index];
    if (item === manifest) return [];
    return skipReason ? { ...item, skipReason } : entries.map((entry) => ({ ...item, ...entry }));
  });
  const unusableRows = response.unusable_rows.map(({ row, reason }) => ({
    path: `${manifest.file.name}, row ${row}`,
    skipReason: reason,
  }));
  return [...unusableRows, ...items];
}

function confirmWithoutManifest(manifest, error) {
  const children = [
    createNotice(error.message, "warning"),
    h("p", {}, "Correct it and add the files again, or take the labels from the paths."),
  ];
  return openFormDialog(`${manifest.file.name} cannot be used`, children, "Continue without it", () => true);
}

async function offerManifest(manifest, items) {
  const checkbox = h("input", { type: "checkbox", checked: true, autofocus: true });
  const rowCount = formatCount(items.filter((item) => !item.skipReason).length, "usable row");
  const text = h(
    "span",
    {},
    `Take the labels from ${manifest.file.name}`,
    h("small", {}, `It has ${rowCount}.`),
  );
  const choice = h("label.choice", {}, checkbox, text);
  const isConfirmed = await openFormDialog("Use this manifest?", choice, "Continue", () => true);
  return isConfirmed && (checkbox.checked ? items : null);
}

// One class in a dialog: its metadata and examples, renaming, merging and deletion.

import { sendRequest } from "../api.js";
import { sendWrite } from "../changes.js";
import { h, setChildren } from "../dom.js";
import { createThumbnail } from "../images.js";
import { createMetadataList, promptForMetadata } from "../metadata.js";
import { createOutlineOverlay } from "../overlay.js";
import {
  confirmDeletion,
  createButton,
  createField,
  createNotice,
  createPagedGrid,
  openDialog,
  openFormDialog,
} from "../widgets.js";
import { promptForOutline } from "./outline.js";

const PAGE_SIZE = 48;

/** Return the dialog, whose examples are still loading. */
export function openClassDialog(page, summary, onRedrawn) {
  const path = `${page.path}/classes/${summary.id}`;
  const examples = h("div");
  const metadata = h("div", {}, createMetadataList(summary.metadata));
  const editMetadata = async () => {
    const updatedClass = await promptForMetadata(page, path);
    if (updatedClass) setChildren(metadata, createMetadataList(updatedClass.metadata));
  };
  const closeIfChanged = (isChanged) => isChanged && dialog.close();
  const confirmAndDelete = () =>
    confirmDeletion(`Delete ${summary.label}?`, "Its examples are deleted permanently.", () =>
      sendWrite(page.name, "DELETE", path),
    );
  const actions = h(
    "div.actions",
    {},
    createButton("Rename", async () => closeIfChanged(await promptForRename(page, path, summary.label))),
    createButton("Edit metadata", editMetadata),
    createButton(
      "Delete class",
      async () => closeIfChanged(await confirmAndDelete()),
      "secondary.destructive",
    ),
  );
  const dialog = openDialog(summary.label, h("div.stack", {}, actions, metadata, examples), "wide");

  const fetchPage = (cursor) =>
    sendRequest("GET", `${page.path}/examples`, {
      query: { class_id: summary.id, cursor, limit: PAGE_SIZE },
    });
  const closeIfEmpty = () => closeIfChanged(!examples.querySelector(".tile, button:not([hidden])"));
  const grid = createPagedGrid("tiles.examples", fetchPage, "examples", (example) =>
    createExampleTile(page, example, closeIfEmpty, onRedrawn),
  );
  grid.catch((error) => createNotice(error.message)).then((content) => setChildren(examples, content));
  return dialog;
}

function createExampleTile(page, example, onDeleted, onRedrawn) {
  const name = example.filename?.split("/").at(-1) ?? "Unnamed image";
  const confirmAndDelete = async () => {
    const deleteExample = () => sendWrite(page.name, "DELETE", `${page.path}/examples/${example.id}`);
    if (!(await confirmDeletion("Delete this example?", `${name} is deleted permanently.`, deleteExample)))
      return;
    tile.remove();
    onDeleted();
  };
  const createOutlinedThumbnail = () =>
    createThumbnail(page.name, example.id, createOutlineOverlay(example, [example]));
  const redrawOutline = async () => {
    const updatedExample = await promptForOutline(page, example);
    if (!updatedExample) return;
    example = updatedExample;
    tile.firstChild.replaceWith(createOutlinedThumbnail());
    onRedrawn();
  };
  const tile = h(
    "div.tile",
    { title: example.filename ?? "" },
    createOutlinedThumbnail(),
    h("strong", {}, name),
    h("small", {}, `${example.width} × ${example.height}`),
    h(
      "div.actions",
      {},
      example.outline && createButton("Redraw", redrawOutline, "borderless"),
      h("a.borderless", { href: `#/${page.name}/playground/${example.id}` }, "Deform"),
      createButton("Delete", confirmAndDelete, "borderless.destructive"),
    ),
  );
  return tile;
}

function promptForRename(page, path, oldLabel) {
  const input = h("input", { value: oldLabel, required: true, autofocus: true });
  return openFormDialog("Rename the class", createField("Label", input), "Rename", async () => {
    const label = input.value;
    const renameClass = (merge) => sendWrite(page.name, "PATCH", path, { json: { label, merge } });
    try {
      await renameClass(false);
    } catch (error) {
      if (error.status !== 409) throw error;
      // A merge is irreversible, so a confirmation is valid for one target label only.
      const isMerged = input.isConnected && (await confirmMerge(oldLabel, label, () => renameClass(true)));
      if (!isMerged) throw new Error(`Another class is labelled “${label}”. Choose a different label.`);
    }
  });
}

function confirmMerge(sourceLabel, targetLabel, mergeClasses) {
  const text = `A class “${targetLabel}” already exists. It will get all examples of “${sourceLabel}”. This cannot be undone.`;
  return openFormDialog(
    `Merge “${sourceLabel}” into “${targetLabel}”?`,
    h("p", {}, text),
    "Merge",
    mergeClasses,
    "danger",
  );
}

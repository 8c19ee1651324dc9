// Files from a picker, a drop or the clipboard, each as { path, file }.

import { h, createIcon } from "./dom.js";
import { showError } from "./widgets.js";

export function createFilePicker(label, iconName, properties, onFiles, style = "secondary") {
  const input = h("input", { type: "file", hidden: true, ...properties });
  input.onchange = () => {
    const files = [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
    input.value = ""; // so that the same file can be chosen again
    if (files.length) deliverFiles(onFiles, files);
  };
  return [
    h(`button.${style}`, { type: "button", onclick: () => input.click() }, createIcon(iconName), label),
    input,
  ];
}

/** Create a drop zone with pickers for files and for a directory. It takes drops until `signal` is aborted. */
export function createDropZone(signal, title, hint, onFiles) {
  const dropZone = h(
    "section.drop-zone",
    {},
    h("div.feature-icon", {}, createIcon("upload")),
    h("div", {}, h("h2", {}, title), h("p.muted", {}, hint)),
    h(
      "div.actions",
      {},
      createFilePicker("Choose files", "image", { multiple: true }, onFiles, "primary"),
      createFilePicker("Choose a folder", "directory", { webkitdirectory: true }, onFiles),
    ),
  );
  listenForFiles(dropZone, signal, onFiles);
  return dropZone;
}

/** Pass files dropped or pasted anywhere on the page to `onFiles`, until `signal` is aborted. */
export function listenForFiles(dropZone, signal, onFiles) {
  const addListener = (type, listener) => addEventListener(type, listener, { signal });
  const isAccepting = () => !document.querySelector("dialog[open]");
  addListener("dragover", () => dropZone.classList.toggle("drag-over", isAccepting()));
  addListener("dragleave", () => dropZone.classList.remove("drag-over"));
  addListener("drop", (event) => {
    dropZone.classList.remove("drag-over");
    if (isAccepting()) deliverFiles(onFiles, readTransferredFiles(event.dataTransfer));
  });
  addListener("paste", (event) => {
    if (isAccepting() && event.clipboardData.files.length)
      deliverFiles(onFiles, readTransferredFiles(event.clipboardData));
  });
}

async function deliverFiles(onFiles, filesPromise) {
  try {
    const files = await filesPromise;
    if (!files.length) throw new Error("No files were dropped. Save the image first, then drop the file.");
    await onFiles(files);
  } catch (error) {
    showError(error);
  }
}

async function readTransferredFiles(transfer) {
  // DataTransfer items are invalidated when the event handler returns, so read them before any await.
  const items = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const lists = items.map(({ entry, file }) =>
    entry?.isDirectory ? readEntryFiles(entry) : { path: file.name, file },
  );
  return (await Promise.all(lists)).flat();
}

async function readEntryFiles(entry) {
  if (entry.isFile) {
    return [
      { path: entry.fullPath.slice(1), file: await new Promise((...callbacks) => entry.file(...callbacks)) },
    ];
  }
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const entries = await new Promise((...callbacks) => reader.readEntries(...callbacks)); // at most 100 a call
    if (!entries.length) return files.flat(2);
    files.push(await Promise.all(entries.map(readEntryFiles)));
  }
}

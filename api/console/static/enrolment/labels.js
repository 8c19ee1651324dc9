// Label assignment. The server derives labels from paths, so the console holds no copy of that rule.

import { sendRequest } from "../api.js";
import { h } from "../dom.js";
import { createField, openFormDialog } from "../widgets.js";
import { applyManifest } from "./manifest.js";

const MAX_PREVIEW_LABELS = 3;

const getDirectories = ({ path }) => path.split("/").slice(0, -1);
const isSelectedZip = ({ path }) => /^[^/]+\.zip$/i.test(path);

/**
 * Return `files`, each with a `label` or a `skipReason`, or undefined if the user cancels. A manifest gives an
 * item for each row, with `box`, `polygon` and `metadata`. A zip that the user selected has no label, because the
 * server labels its entries. `verb` names the action in a prompt.
 */
export async function assignLabels(files, verb = "Enrol") {
  const zips = files.filter(isSelectedZip);
  const otherFiles = files.filter((item) => !isSelectedZip(item));
  const { items, manifestPath } = await fetchLabels(otherFiles, (item) => item.path);
  const manifestItems = await applyManifest(otherFiles, manifestPath);
  if (manifestItems !== null) return manifestItems && [...zips, ...manifestItems];
  const images = items.filter((item) => !item.skipReason);
  if (!isFlatSelection(images)) return [...zips, ...items];
  const labelledImages = await promptForLabels(
    (await fetchLabels(images, (item) => item.file.name)).items,
    verb,
  );
  return labelledImages && [...zips, ...labelledImages, ...items.filter((item) => item.skipReason)];
}

async function fetchLabels(files, getPath) {
  if (!files.length) return { items: [] };
  const response = await sendRequest("POST", "v1/labels", { json: { paths: files.map(getPath) } });
  const items = files.map((item, index) => ({
    ...item,
    label: response.files[index].label,
    skipReason: response.files[index].skip_reason,
  }));
  return { items, manifestPath: response.manifest_path };
}

/** Files without subdirectories may be one class or one class each, so the user has to choose. */
function isFlatSelection(images) {
  const directories = new Set(images.map((item) => getDirectories(item).join("/")));
  return directories.size === 1 && getDirectories(images[0]).length <= 1;
}

/** `images` have the labels of their file names. */
function promptForLabels(images, verb) {
  const [directory] = getDirectories(images[0]);
  const labelInput = h("input", { value: directory ?? "" });
  const applyLabel = () => {
    if (!labelInput.value.trim()) throw new Error("Enter a label.");
    return images.map((item) => ({ ...item, label: labelInput.value }));
  };
  if (images.length === 1) {
    Object.assign(labelInput, { value: directory ?? images[0].label, autofocus: true });
    return openFormDialog(`${verb} this image`, createField("Label", labelInput), verb, applyLabel);
  }

  const fileNameRadio = h("input", { type: "radio", name: "labels", checked: true, autofocus: true });
  const singleLabelRadio = h("input", { type: "radio", name: "labels" });
  labelInput.oninput = () => (singleLabelRadio.checked = true);
  const labels = [...new Set(images.map((item) => item.label))];
  const preview =
    labels.slice(0, MAX_PREVIEW_LABELS).join(", ") + (labels.length > MAX_PREVIEW_LABELS ? ", …" : "");
  const choices = [
    h(
      "label.choice",
      {},
      fileNameRadio,
      h("span", {}, "Label by file name", h("small", {}, `Labels: ${preview}`)),
    ),
    h("label.choice", {}, singleLabelRadio, h("span", {}, "All show the same object")),
    createField("Its label", labelInput),
  ];
  return openFormDialog(`${verb} ${images.length} files`, choices, verb, () =>
    singleLabelRadio.checked ? applyLabel() : images,
  );
}

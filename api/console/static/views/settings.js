// The Settings tab: recognition settings, export and deletion.

import { sendRequest, startJob } from "../api.js";
import { fetchSameCollection, sendWrite } from "../changes.js";
import { formatCollectionSize, h, setChildren } from "../dom.js";
import {
  confirmDeletion,
  createButton,
  createField,
  createForm,
  createSelect,
  downloadBlob,
  showError,
  showToast,
} from "../widgets.js";

const METHODS = {
  robust: "Robust: locate and verify",
  plain: "Plain: the published mean UME",
  embedded: "Embedded: fitted by a study",
};
const BOOLEAN_SETTINGS = [
  [
    "scene_search",
    "Search cluttered scenes",
    "Finds objects on clutter or partly covered. Off is faster and needs less memory.",
  ],
  ["allow_mirror", "Accept mirror images", "Leave it off to tell a left-hand part from a right-hand one."],
];
const THRESHOLD_SETTINGS = [
  [
    "min_score",
    "Minimum score",
    "From 0 to 1. Higher gives fewer wrong labels and more rejections. The Evaluate tab suggests a value.",
  ],
  [
    "min_visible_fraction",
    "Minimum visible fraction",
    "From 0 to 1. An object of which less is visible is rejected.",
  ],
];
const SETTING_NAMES = ["method", ...[...BOOLEAN_SETTINGS, ...THRESHOLD_SETTINGS].map(([name]) => name)];
const COMMON_SETTING_NAMES = ["min_score"]; // the others apply to the robust method only

export function renderSettingsView(page) {
  const formContainer = h("div");
  let shownState;
  page.onChange = () => {
    // Other changes, such as a finished enrolment, must not discard unsaved input.
    const state = JSON.stringify(page.collection, ["created", ...SETTING_NAMES]);
    if (state !== shownState) setChildren(formContainer, createRecognitionForm(page));
    shownState = state;
  };
  page.onChange();
  const exportCollection = async () =>
    downloadBlob(await sendRequest("GET", `${page.path}/export`, { blob: true }), `${page.name}.zip`);
  return h(
    "div.stack.column",
    {},
    h("section.card.stack", {}, h("h2", {}, "Recognition"), formContainer),
    createActionCard(
      "Export",
      "One archive with the examples and settings, to keep or to import elsewhere.",
      createButton("Export", exportCollection),
    ),
    createActionCard(
      "Delete",
      "Removes every example and its pixels.",
      createButton("Delete collection", () => confirmAndDelete(page), "secondary.destructive"),
    ),
  );
}

function createActionCard(title, text, action) {
  return h("section.card.heading", {}, h("div", {}, h("h2", {}, title), h("p.muted", {}, text)), action);
}

async function confirmAndDelete(page) {
  const collection = await fetchSameCollection(page.collection);
  const text = `It is deleted permanently, with ${formatCollectionSize(collection, " and ")}.`;
  await confirmDeletion(`Delete ${page.name}?`, text, async () => {
    await fetchSameCollection(collection);
    await sendWrite(page.name, "DELETE", page.path);
    if (!page.signal.aborted) location.hash = "#/";
  });
}

function createRecognitionForm(page) {
  const { collection } = page;
  const methodSelect = createSelect(
    Object.entries(METHODS).filter(([name]) => name !== "embedded" || name === collection.method),
  );
  const checkboxes = BOOLEAN_SETTINGS.map(([name]) =>
    h("input", { type: "checkbox", name, checked: collection[name] }),
  );
  const choices = BOOLEAN_SETTINGS.map(([, title, hint], index) =>
    h("label.choice", {}, checkboxes[index], h("span", {}, title, h("small", {}, hint))),
  );
  const numberInputs = THRESHOLD_SETTINGS.map(([name]) =>
    h("input", {
      type: "number",
      name,
      min: 0,
      max: 1,
      step: "any",
      placeholder: "Default",
      value: collection[name] ?? "",
    }),
  );
  const numberFields = THRESHOLD_SETTINGS.map(([, title, hint], index) =>
    createField(title, numberInputs[index], hint),
  );
  const inputs = [...checkboxes, ...numberInputs];
  methodSelect.value = collection.method;
  methodSelect.onchange = () => {
    for (const input of inputs) {
      input.disabled = methodSelect.value !== "robust" && !COMMON_SETTING_NAMES.includes(input.name);
      input.closest("label").hidden = input.disabled;
    }
  };
  methodSelect.onchange();

  // Unchanged fields are not sent: they may be stale, and would revert another client's change.
  const readChanges = () => {
    const entries = [
      ["method", methodSelect.value],
      ...inputs.filter((input) => !input.disabled).map((input) => [input.name, readInputValue(input)]),
    ];
    return Object.fromEntries(entries.filter(([name, value]) => value !== collection[name]));
  };
  // Errors are toasts, because a failed save may replace this form with the collection's current state.
  return createForm([createField("Method", methodSelect), choices, numberFields], "Save", () =>
    saveSettings(page, collection, readChanges()).catch(showError),
  );
}

function readInputValue(input) {
  if (input.type === "checkbox") return input.checked;
  return input.value === "" ? null : input.valueAsNumber;
}

async function saveSettings(page, collection, changes) {
  if (!Object.keys(changes).length) return showToast("There are no changes to save.", "neutral");
  await fetchSameCollection(collection); // PUT would recreate a deleted collection
  try {
    await sendWrite(page.name, "PUT", page.path, { json: changes });
    showToast("Saved.");
  } catch (error) {
    if (error.status !== 409) throw error;
    await startJob({ kind: "refit", collection: page.name, settings: changes });
    showToast("The change applies when the examples have been reprocessed.", "neutral");
    if (!page.signal.aborted) location.hash = `#/${page.name}/studies`;
  }
}

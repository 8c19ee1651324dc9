// Class metadata: its display, its editor, and the filter on it.

import { sendRequest } from "./api.js";
import { sendWrite } from "./changes.js";
import { createIcon, h, setChildren } from "./dom.js";
import { parseJson } from "./json.js";
import { createField, openFormDialog } from "./widgets.js";

const EDITOR_ROW_COUNT = 10;
const SUGGESTION_CLASS_COUNT = 200;
const MAX_SUGGESTIONS = 50;
const EXAMPLE_METADATA = '{"sku": "00731", "set": "alpha"}';

const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function formatMetadata(metadata) {
  return Object.entries(metadata)
    .map(([key, value]) => `${key}: ${formatValue(value)}`)
    .join(" · ");
}

/** Returns false if `metadata` is empty. */
export function createMetadataList(metadata) {
  const rows = Object.entries(metadata).map(([key, value]) => [
    h("dt", {}, key),
    h("dd", {}, formatValue(value)),
  ]);
  return rows.length > 0 && h("dl.metadata", {}, rows);
}

/** Resolves to the updated class, or to undefined if the user cancels. */
export async function promptForMetadata(page, classPath) {
  const { metadata } = await sendRequest("GET", classPath); // the displayed copy may be stale
  const input = h("textarea", {
    value: Object.keys(metadata).length ? JSON.stringify(metadata, null, 2) : "",
    placeholder: EXAMPLE_METADATA,
    rows: EDITOR_ROW_COUNT,
    spellcheck: false,
    autocapitalize: "none",
    autofocus: true,
  });
  const hint = "A JSON object. It is returned with every match, and filters select by it.";
  return openFormDialog("Edit metadata", createField("Metadata", input, hint), "Save", () =>
    sendWrite(page.name, "PATCH", classPath, { json: { metadata: parseMetadata(input.value) } }),
  );
}

function parseMetadata(text) {
  let metadata;
  try {
    metadata = parseJson(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The metadata is not valid JSON. ${error.message}`);
  }
  if (!/^\s*(\{|$)/.test(text)) throw new Error(`Expected a JSON object, such as ${EXAMPLE_METADATA}.`);
  return metadata;
}

/** Create an editor of `key:value` terms, which passes the new list to `onChange`. */
export function createFilterControl(page, initialTerms, onChange) {
  let terms = initialTerms;
  const suggestions = h("datalist", { id: "filter-suggestions" });
  const chips = h("div.actions");
  const input = h("input", {
    placeholder: "Filter by metadata, as key:value",
    "aria-label": "Filter",
    pattern: "[^:]+:.*",
    title: "Write key:value, such as set:alpha.",
    autocapitalize: "none",
    autocomplete: "off",
    onchange: addTerm,
  });
  input.setAttribute("list", suggestions.id);
  if (page.writable) {
    // The field works without suggestions, so a failure to load them is not reported.
    const loadSuggestions = async () =>
      setChildren(suggestions, await fetchSuggestions(page).catch(() => []));
    input.addEventListener("focus", loadSuggestions, { once: true });
  }

  function addTerm() {
    if (!input.value || !input.checkValidity()) return;
    const term = input.value.trim().replace(/\s*:\s*/, ":");
    input.value = "";
    setTerms([...new Set([...terms, term])]);
  }

  function setTerms(newTerms) {
    terms = newTerms;
    setChildren(chips, terms.map(createChip));
    onChange(terms);
  }

  function createChip(term) {
    const onclick = () => setTerms(terms.filter((other) => other !== term));
    const properties = { type: "button", "aria-label": `Remove the filter ${term}`, onclick };
    return h("button.chip", properties, term, createIcon("close"));
  }

  const onsubmit = (event) => {
    event.preventDefault();
    addTerm();
  };
  setChildren(chips, terms.map(createChip));
  return h("form.field.filter", { onsubmit }, input, suggestions, chips);
}

/** Return options for the most frequent terms among the first classes. */
async function fetchSuggestions(page) {
  const query = { limit: SUGGESTION_CLASS_COUNT };
  const { classes } = await sendRequest("GET", `${page.path}/classes`, { query });
  const terms = classes
    .flatMap(({ metadata }) => Object.entries(metadata))
    .flatMap(([key, value]) =>
      [value].flat().flatMap((item) => (typeof item === "object" ? [] : `${key}:${item}`)),
    );
  return [...Map.groupBy(terms, (term) => term)]
    .sort(([, first], [, second]) => second.length - first.length)
    .slice(0, MAX_SUGGESTIONS)
    .map(([value]) => h("option", { value }));
}

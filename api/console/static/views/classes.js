// The Classes tab: enrolment and the searchable class list. The address holds the search and the open class.

import { sendRequest } from "../api.js";
import { keepLatest } from "../changes.js";
import { formatCount, h, reconcileChildren, setChildren } from "../dom.js";
import { assignLabels } from "../enrolment/labels.js";
import { enqueueEnrolment } from "../enrolment/queue.js";
import { createDropZone } from "../files.js";
import { createThumbnail } from "../images.js";
import { createFilterControl, formatMetadata } from "../metadata.js";
import { formatQuery, getClassAddress } from "../routes.js";
import { createButton, showError } from "../widgets.js";
import { openClassDialog } from "./class.js";

const PAGE_SIZE = 60;
const MAX_API_PAGE_SIZE = 1000;
const SEARCH_DELAY_MS = 150;
const DROP_HINT =
  "Each folder's name becomes a label, or a manifest.csv gives them. One image per object is enough.";

const readCriteria = (query) => ({ search: query.get("search") || null, filter: query.getAll("filter") });

export async function renderClassesView(page) {
  const criteria = readCriteria(page.query);
  const list = createClassList(page, criteria);
  const dropZone = createDropZone(page.signal, "Drop images, folders or a zip", DROP_HINT, addFiles);
  const toolbar = createToolbar(page, criteria, () => {
    showListAddress();
    list.reset().catch(showError);
  });
  let [openClassId, dialog] = [null, null];

  async function addFiles(files) {
    const { collection } = page;
    const labelledFiles = await assignLabels(files);
    if (labelledFiles) await enqueueEnrolment(collection, labelledFiles);
  }

  function showListAddress() {
    if (!page.signal.aborted) history.replaceState(null, "", getClassAddress(page.name, null, criteria));
  }

  async function showClass(id) {
    openClassId = id;
    for (const element of document.querySelectorAll("dialog")) element.close();
    dialog = null;
    if (!id) return;
    try {
      const summary = await sendRequest("GET", `${page.path}/classes/${encodeURIComponent(id)}`);
      if (page.signal.aborted || openClassId !== id || dialog) return;
      dialog = openClassDialog(page, summary, () => list.reloadThumbnail(id));
      dialog.addEventListener("close", ({ target }) => target === dialog && showListAddress());
    } catch (error) {
      showListAddress();
      showError(error);
    }
  }

  page.setNavigationHandler(({ argument, query }) => {
    if (formatQuery(readCriteria(query)) === formatQuery(criteria)) showClass(argument);
    else page.reloadView();
  });
  page.onChange = () => {
    toolbar.hidden = !page.collection.classes;
    dropZone.classList.toggle("expanded", !page.collection.classes);
    return list.refresh();
  };
  await page.onChange();
  if (page.argument && !page.signal.aborted) showClass(page.argument);
  return h("div.stack", {}, dropZone, toolbar, list.element);
}

/** The controls modify `criteria` and then call `onChange`. */
function createToolbar(page, criteria, onChange) {
  let timer;
  const searchInput = h("input", {
    type: "search",
    value: criteria.search ?? "",
    placeholder: "Search labels",
    "aria-label": "Search labels",
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(() => setCriteria({ search: searchInput.value.trim() || null }), SEARCH_DELAY_MS);
    },
  });
  const setCriteria = (changes) => {
    Object.assign(criteria, changes);
    onChange();
  };
  const filterControl = createFilterControl(page, criteria.filter, (filter) => setCriteria({ filter }));
  return h("div.two-columns.toolbar", { role: "search" }, h("div.field", {}, searchInput), filterControl);
}

/** A refresh reloads as many classes as are shown and reuses their tiles, which keeps scroll position and focus. */
function createClassList(page, criteria) {
  const grid = h("div.tiles");
  const statusText = h("p.muted", { role: "status" });
  const moreButton = createButton("Show more", () => loadClasses(shown));
  let shown = { classes: [] };
  let tiles = new Map();
  let targetCount = PAGE_SIZE;

  /** Load `targetCount` classes, or one page more than `previous` holds. */
  const loadClasses = keepLatest(async (previous) => {
    if (previous) targetCount = previous.classes.length + PAGE_SIZE;
    let { classes, next, total } = previous ?? { classes: [] };
    const [count, query] = [targetCount, { ...criteria }];
    do {
      const limit = Math.min(count - classes.length, MAX_API_PAGE_SIZE);
      const response = await sendRequest("GET", `${page.path}/classes`, {
        query: { ...query, cursor: next, limit },
      });
      [classes, next, total] = [classes.concat(response.classes), response.next, response.total];
    } while (next && classes.length < count);
    return { classes, next, total };
  }, showClasses);

  function showClasses(result) {
    shown = result;
    tiles = new Map(shown.classes.map(({ id }) => [id, tiles.get(id) ?? createClassTile(page)]));
    for (const summary of shown.classes)
      tiles.get(summary.id).update(summary, getClassAddress(page.name, summary.id, criteria));
    reconcileChildren(
      grid,
      [...tiles.values()].map((tile) => tile.element),
    );
    moreButton.hidden = !shown.next;
    statusText.hidden = !criteria.search && !criteria.filter.length;
    statusText.textContent = formatCount(shown.total, "class matches", "classes match");
  }

  return {
    element: h("div.stack", {}, statusText, grid, moreButton),
    refresh: () => loadClasses(),
    reset() {
      targetCount = PAGE_SIZE;
      moreButton.hidden = true; // its cursor belongs to the previous criteria
      return loadClasses();
    },
    reloadThumbnail: (id) => tiles.get(id)?.reloadThumbnail(),
  };
}

function createClassTile(page) {
  const element = h("a.tile", {}, h("div.thumbnail"));
  let exampleId;
  const reloadThumbnail = () => element.firstChild.replaceWith(createThumbnail(page.name, exampleId));
  const update = (summary, address) => {
    const metadataText = formatMetadata(summary.metadata);
    element.href = address;
    setChildren(
      element,
      element.firstChild,
      h("strong", {}, summary.label),
      h("small", {}, formatCount(summary.count, "example")),
      metadataText !== "" && h("small.single-line", {}, metadataText),
    );
    if (exampleId === summary.example) return;
    exampleId = summary.example;
    reloadThumbnail();
  };
  return { element, update, reloadThumbnail };
}

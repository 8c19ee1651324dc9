// One collection's heading and tabs.

import { sendRequest, getCollectionPath } from "../api.js";
import { listenForChanges } from "../changes.js";
import { formatCollectionSize, setChildren, h } from "../dom.js";
import { createEmptyState, showError } from "../widgets.js";
import { renderClassesView } from "./classes.js";
import { renderEvaluateView } from "./evaluate.js";
import { renderPlaygroundView } from "./playground.js";
import { renderRecogniseView } from "./recognise.js";
import { renderSettingsView } from "./settings.js";
import { renderStudiesView } from "./studies.js";

const TABS = [
  { id: "classes", title: "Classes", view: renderClassesView },
  { id: "recognise", title: "Recognise", view: renderRecogniseView, needsExamples: true },
  { id: "playground", title: "Playground", view: renderPlaygroundView, needsExamples: true },
  { id: "evaluate", title: "Evaluate", view: renderEvaluateView, needsExamples: true },
  { id: "studies", title: "Studies", view: renderStudiesView, needsExamples: true },
  { id: "settings", title: "Settings", view: renderSettingsView },
];

/**
 * Each tab's view gets `page`: name, path, argument, query, signal, writable, collection, reloadView and
 * setNavigationHandler.
 * A view may set `page.onChange`, which is called after `page.collection` has been refreshed.
 */
export async function renderCollectionView(route) {
  const { name, writable, signal, reloadView } = route;
  const heading = h("div.heading.title", {}, h("h1", {}, name));
  const page = { ...route, path: getCollectionPath(name) };
  if (!writable) return [heading, renderRecogniseView(page)];

  const currentTab = TABS.find(({ id }) => id === route.tab) ?? TABS[0];
  const isMissingExamples = () => Boolean(currentTab.needsExamples) && !page.collection.examples;

  async function refreshCollection() {
    page.collection = await sendRequest("GET", page.path);
    const badge = h("span.badge", { title: "Method" }, formatMethod(page.collection));
    setChildren(heading, h("h1", {}, name), badge, h("p.muted", {}, formatCollectionSize(page.collection)));
  }

  async function applyChange() {
    const wasMissingExamples = isMissingExamples();
    await refreshCollection();
    if (signal.aborted) return;
    if (isMissingExamples() === wasMissingExamples) await page.onChange?.();
    else reloadView();
  }

  function handleRefreshError(error) {
    if (signal.aborted) return;
    if (error.status === 404) reloadView();
    else if (error.status !== 0) showError(error); // a lost connection is reported by the write itself
  }

  // Refreshes are chained, so that an old response never overwrites a newer one.
  let lastRefresh = refreshCollection();
  listenForChanges(signal, (changedName) => {
    if (changedName === name) lastRefresh = lastRefresh.then(applyChange).catch(handleRefreshError);
  });
  await lastRefresh;
  const links = TABS.map((tab) =>
    h("a", { href: `#/${name}/${tab.id}`, ariaCurrent: tab === currentTab ? "page" : null }, tab.title),
  );
  const view = isMissingExamples() ? renderNoExamplesView(name) : await currentTab.view(page);
  return [heading, h("nav.tabs", { "aria-label": "Collection" }, links), view];
}

function formatMethod({ method, descriptor, embedding }) {
  return method === "embedded" ? `${descriptor} · ${embedding}` : method;
}

function renderNoExamplesView(name) {
  const link = h("a.primary", { href: `#/${name}/classes` }, "Add examples");
  return createEmptyState(
    "image",
    "No examples yet",
    "Enrol at least one image of an object, then come back.",
    link,
  );
}

// Hash router: #/ lists the collections, and #/NAME/TAB shows one.

import { sendRequest, apiKey } from "./api.js";
import { setChildren, h } from "./dom.js";
import { enrolmentPanel } from "./enrolment/queue.js";
import { parseRoute } from "./routes.js";
import { renderCollectionView } from "./views/collection.js";
import { renderHomeView } from "./views/home.js";
import { renderApiKeyView, renderCollectionNameView } from "./views/access.js";
import { createButton, createEmptyState } from "./widgets.js";

const main = document.querySelector("main");
const signOutButton = document.querySelector("#sign-out");
let hasWriteAccess = false;
let viewController = new AbortController();
let navigationHandler = null;

async function renderCurrentRoute(signal) {
  const { access } = await sendRequest("GET", "v1/info");
  hasWriteAccess = access === "write";
  signOutButton.hidden = access === "none" || !apiKey.get();
  if (access === "none") return renderApiKeyView(showCurrentRoute);
  const route = parseRoute(location.hash);
  const { name, tab } = route;
  document.title = name ? `${name} · UME` : "UME console";

  if (name)
    return renderCollectionView({
      ...route,
      signal,
      writable: hasWriteAccess,
      reloadView: showCurrentRoute,
      setNavigationHandler(handle) {
        if (!signal.aborted) navigationHandler = { name, tab, handle };
      },
    });
  return hasWriteAccess ? renderHomeView(signal) : renderCollectionNameView();
}

function renderErrorView(error) {
  // 422 and URIError come from a malformed collection name or id in the address.
  if ([404, 422].includes(error.status) || error instanceof URIError) {
    return createEmptyState(
      "directory",
      "Nothing here",
      "It has been deleted, or the address is mistyped.",
      h("a.primary", { href: "#/" }, "See the collections"),
    );
  }
  return createEmptyState(
    "alert",
    "This page cannot be shown",
    error.message,
    createButton("Try again", showCurrentRoute, "primary"),
  );
}

async function showCurrentRoute() {
  viewController.abort();
  navigationHandler = null;
  const { signal } = (viewController = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.ariaBusy = "true";
  const view = await renderCurrentRoute(signal).catch(renderErrorView);
  if (signal.aborted) return;
  const isTabFocused = document.activeElement.closest(".tabs");
  setChildren(main, view).ariaBusy = null;
  attachEnrolmentPanel();
  const currentTab = main.querySelector(".tabs [aria-current]"); // on a phone, the tabs may overflow
  if (currentTab) currentTab.parentElement.scrollLeft = currentTab.offsetLeft - currentTab.offsetWidth;
  const focusTarget = main.querySelector(isTabFocused ? "[aria-current]" : "[autofocus]") ?? main;
  focusTarget.focus({ preventScroll: true });
}

/** A view with a navigation handler is not rebuilt for another address in its own tab. */
function handleNavigation() {
  let route;
  try {
    route = parseRoute(location.hash);
  } catch {
    return showCurrentRoute(); // shows the error
  }
  const isSameTab =
    navigationHandler && route.name === navigationHandler.name && route.tab === navigationHandler.tab;
  if (isSameTab) return navigationHandler.handle(route);
  scrollTo(0, 0);
  return showCurrentRoute();
}

function attachEnrolmentPanel() {
  if (!hasWriteAccess) return; // it lists labels and file names
  const tabs = main.querySelector(".tabs");
  if (tabs) tabs.after(enrolmentPanel);
  else main.prepend(enrolmentPanel);
}

function signOut() {
  apiKey.clear();
  showCurrentRoute();
}

signOutButton.onclick = signOut;
addEventListener("unauthorized", signOut);
addEventListener("hashchange", handleNavigation);
// By default the browser navigates to a dropped file.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
showCurrentRoute();

// The controls and states that every view shares.

import { setChildren, h, createIcon } from "./dom.js";

const TOAST_DURATION_MS = 6000;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** Show a transient message. An error stays until it is dismissed or the next error replaces it. */
export function showToast(message, kind = "success") {
  // A modal dialog covers everything outside it.
  const container =
    [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.querySelector("#toasts");
  const toast = createNotice(message, kind);
  if (kind === "error") {
    container.querySelector(":scope > .notice.error")?.remove();
    toast.append(
      h("button.borderless", { "aria-label": "Dismiss", onclick: () => toast.remove() }, createIcon("close")),
    );
  } else {
    setTimeout(() => toast.remove(), TOAST_DURATION_MS);
  }
  container.append(toast);
}

export function showError(error) {
  showToast(error.message, "error");
}

export function createNotice(message, kind = "error") {
  const icon = createIcon(kind === "success" ? "check" : "alert");
  return h(
    `div.notice.${kind}`,
    { role: kind === "error" ? "alert" : "status" },
    icon,
    h("div", {}, message),
  );
}

/** Ignores clicks while `action` runs and reports its error. Never `disabled`, which would drop the focus. */
export function createButton(label, action, style = "secondary") {
  const element = h(`button.${style}`, { type: "button" }, label);
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      showError(error);
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

export function createField(label, control, hint) {
  return h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}

export function createFigure(content, caption) {
  return h("figure", {}, content, h("figcaption", {}, caption));
}

export function createSelect(options, properties = {}) {
  const choices = options.map(([value, text]) => h("option", { value }, text));
  return h("select", properties, choices);
}

export function createEmptyState(iconName, title, text, ...actions) {
  return h(
    "div.empty",
    {},
    h("div.feature-icon", {}, createIcon(iconName)),
    h("h2", {}, title),
    h("p", {}, text),
    h("div.actions", {}, actions),
  );
}

/** Create a form that shows the error of `submit` and keeps its input. */
export function createForm(children, label, submit, style = "primary") {
  const errorContainer = h("div");
  const submitButton = h(`button.${style}`, { type: "submit" }, label);
  const element = h("form.stack", {}, children, errorContainer, h("div.actions.end", {}, submitButton));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (submitButton.ariaBusy) return;
    submitButton.ariaBusy = "true";
    try {
      await submit();
      setChildren(errorContainer);
    } catch (error) {
      // The user may have closed the dialog or left the view while the request was pending.
      if (element.checkVisibility()) setChildren(errorContainer, createNotice(error.message));
      else showError(error);
    } finally {
      submitButton.ariaBusy = null;
    }
  };
  return element;
}

export function openDialog(title, content, size = "narrow") {
  const closeButton = h(
    "button.borderless",
    { "aria-label": "Close", onclick: () => element.close() },
    createIcon("close"),
  );
  const element = h(
    `dialog.${size}`,
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), closeButton),
    content,
  );
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Open a form in a dialog. Resolves to the result of `submit` (true if it has none), or to undefined if
 * the user cancels. Closing the dialog does not cancel a pending `submit`, so its result is still awaited.
 */
export function openFormDialog(title, children, label, submit, style, size) {
  const { promise, resolve } = Promise.withResolvers();
  let submission = Promise.resolve();
  const submitAndClose = async () => {
    submission = (async () => (await submit()) ?? true)();
    await submission;
    element.close();
  };
  const element = openDialog(title, createForm(children, label, submitAndClose, style), size);
  element.querySelector("[type=submit]").before(createButton("Cancel", () => element.close()));
  element.addEventListener("close", () => resolve(submission.catch(() => undefined)));
  return promise;
}

export function confirmDeletion(title, text, remove) {
  return openFormDialog(title, h("p", {}, text), "Delete", remove, "danger");
}

/** Create a grid with the first page of a cursor-paginated list and a button that loads the next. */
export async function createPagedGrid(style, fetchPage, itemsKey, renderItem) {
  const grid = h(`div.${style}`);
  let cursor;
  const loadNextPage = async () => {
    const page = await fetchPage(cursor);
    grid.append(...page[itemsKey].map(renderItem));
    cursor = page.next;
    moreButton.hidden = !cursor;
  };
  const moreButton = createButton("Show more", loadNextPage);
  await loadNextPage();
  return h("div.stack", {}, grid, moreButton);
}

export function downloadBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

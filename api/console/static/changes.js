// Change notifications, so that the visible view updates whichever view started a write.

import { ApiError, getCollectionPath, sendRequest } from "./api.js";

const changeEvents = new EventTarget();

export function notifyChange(name) {
  changeEvents.dispatchEvent(new CustomEvent("change", { detail: name }));
}

/** Call `listener` with the name of each changed collection, until `signal` is aborted. */
export function listenForChanges(signal, listener) {
  changeEvents.addEventListener("change", (event) => listener(event.detail), { signal });
}

/** Send a request that modifies collection `name`. A failure also notifies: it suggests a stale view. */
export function sendWrite(name, method, path, options) {
  return sendRequest(method, path, options).finally(() => notifyChange(name));
}

/** Return the current state of `collection`. Rejects if it was deleted, even if its name is in use again. */
export async function fetchSameCollection({ name, created }) {
  const current = await fetchCollectionOrNull(name);
  if (current?.created === created) return current;
  notifyChange(name);
  throw new ApiError(404, `The collection “${name}” was deleted${current ? " and created again" : ""}.`);
}

export function fetchCollectionOrNull(name) {
  return sendRequest("GET", getCollectionPath(name)).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });
}

/** Wrap `load` and `apply` in a function that discards a result if a later call has started. */
export function keepLatest(load, apply) {
  let latestCallId = 0;
  return async (...parameters) => {
    const callId = ++latestCallId;
    const result = await load(...parameters);
    if (callId === latestCallId) apply(result);
  };
}

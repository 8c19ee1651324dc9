// The service's public API. Paths are relative, so the console also works under a proxy's prefix.

import { parseJson } from "./json.js";
import { formatProblem } from "./messages.js";
import { formatQuery } from "./routes.js";

const API_KEY_STORAGE_KEY = "ume-api-key";
const MAX_RETRIES = 2;
const INITIAL_BACKOFF_MS = 300;
const BACKOFF_FACTOR = 3;

export const apiKey = {
  get: () => sessionStorage.getItem(API_KEY_STORAGE_KEY),
  set: (value) => sessionStorage.setItem(API_KEY_STORAGE_KEY, value),
  clear: () => sessionStorage.removeItem(API_KEY_STORAGE_KEY),
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function getCollectionPath(name) {
  return `v1/collections/${encodeURIComponent(name)}`;
}

/**
 * Return the response's JSON: a Blob instead if `options.blob` is set, and { status, json } if
 * `options.withStatus` is set. Transient errors are retried MAX_RETRIES times.
 */
export async function sendRequest(method, path, options = {}) {
  for (let attempt = 0; ; attempt++) {
    try {
      return await sendOnce(method, path, options);
    } catch (error) {
      if (error.status === 401) dispatchEvent(new Event("unauthorized"));
      const isTransient = [429, 503].includes(error.status) || (error.status === 0 && method === "GET");
      if (!isTransient || attempt === MAX_RETRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, INITIAL_BACKOFF_MS * BACKOFF_FACTOR ** attempt));
    }
  }
}

export function startJob(request) {
  return sendRequest("POST", "v1/jobs", { json: request });
}

// XMLHttpRequest, because fetch does not report an upload's progress.
async function sendOnce(
  method,
  path,
  { query = {}, json, body, blob = false, withStatus = false, onProgress },
) {
  const request = new XMLHttpRequest();
  request.open(method, path + formatQuery(query));
  request.responseType = "blob";
  if (apiKey.get()) request.setRequestHeader("Authorization", `Bearer ${apiKey.get()}`);
  if (json) request.setRequestHeader("Content-Type", "application/json");
  if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(json ? JSON.stringify(json) : body);
  });
  const { status, response } = request;
  if (status === 0) throw new ApiError(0, "The service is not responding. Check that it is running.");
  if (status < 300 && blob) return response;
  const responseJson =
    response?.type.includes("json") && response.size ? parseJson(await response.text()) : null;
  if (status < 300) return withStatus ? { status, json: responseJson } : responseJson;
  throw new ApiError(status, formatProblem(status, responseJson));
}

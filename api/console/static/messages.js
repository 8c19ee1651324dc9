// Server errors are written for API clients. This module rewrites them for users of the console.

const UNAVAILABLE_MESSAGE = "The service is temporarily unavailable. Try again shortly.";
const MESSAGES_BY_CODE = {
  not_found: "This no longer exists. It may have been deleted in another window.",
  unauthorized: "The API key is no longer accepted. Sign in again.",
  overloaded: "The service is busy. Try again shortly.",
  unavailable: UNAVAILABLE_MESSAGE,
  storage_full: "The service's storage is full. Delete examples, or ask its operator for more space.",
};
// Used when every sentence of the server's message is about the API.
const FALLBACKS_BY_STATUS = {
  403: "You do not have permission to do this.",
  409: "This conflicts with a recent change. Reload the page and try again.",
  413: "The upload is too large. Send less at once.",
  415: "The file is not in a supported image format.",
  422: "The file or value is empty or not valid.",
  502: UNAVAILABLE_MESSAGE,
  503: UNAVAILABLE_MESSAGE,
  504: UNAVAILABLE_MESSAGE,
};
const DEFAULT_MESSAGE = "The service could not complete this. Try again.";

// Labels are quoted in messages and may contain anything, so they are neither split nor inspected.
const QUOTED_TEXT = /(?<!\w)('.*?'|".*?")(?!\w)/g;
const PLACEHOLDER = /\uE000(\d+)\uE001/g;
const API_ASIDE = / \([^()]*(?:UME_|curl)[^()]*\)|[,;] (?:or )?\w+ `[^`]*`(?: or `[^`]*`)*(?=\.)/g;
const API_TERM = /\bcurl\b|`|\/v1\/|…\/|\/docs\b|\w=|\bUME_|\bJSON\b|\bmultipart\b|\bmatch pattern\b/;

// A manifest's errors quote its columns and formats, which the user needs in order to correct it.
const MANIFEST_TERM = /\b[Tt]he manifest\b/;
const MANIFEST_ROW = /, row \d+$/;

export function isManifestRow(filename) {
  return MANIFEST_ROW.test(filename);
}

export function formatSkipReason({ filename, reason }) {
  return isManifestRow(filename) ? reason : formatDetail(reason);
}

/** Return the message for a failed request, from its status and RFC 9457 problem document, if any. */
export function formatProblem(status, problem) {
  if (Object.hasOwn(MESSAGES_BY_CODE, problem?.code)) return MESSAGES_BY_CODE[problem.code];
  return formatDetail(String(problem?.detail ?? ""), FALLBACKS_BY_STATUS[status]);
}

/** Return `detail` without its advice on routes, parameters and curl options, or `fallback` if none is left. */
export function formatDetail(detail, fallback = DEFAULT_MESSAGE) {
  if (MANIFEST_TERM.test(detail)) return detail;
  const quotations = [];
  const sentences = detail
    .replace(QUOTED_TEXT, (quotation) => `\uE000${quotations.push(quotation) - 1}\uE001`)
    .replace(API_ASIDE, "")
    .split(/(?<=\.) +/)
    .filter((sentence) => !API_TERM.test(sentence));
  return sentences.join(" ").replace(PLACEHOLDER, (_, index) => quotations[index]) || fallback;
}

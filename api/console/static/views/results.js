// Rendering of classification and detection results.

import { sendRequest } from "../api.js";
import { h, createIcon, formatCount } from "../dom.js";
import { rectifyImage, createThumbnail } from "../images.js";
import { createMetadataList, formatMetadata } from "../metadata.js";
import { createOutlineOverlay } from "../overlay.js";
import { getClassAddress } from "../routes.js";
import { createFigure, createNotice } from "../widgets.js";

const MIN_DRAWN_VISIBLE_FRACTION = 0.8; // below it, an unknown object's best match is often misaligned
const BANNER_ICONS = { success: "check", neutral: "scan" };
const REJECTION_MESSAGES = {
  unknown: ["Unknown", "No enrolled object fits this image well enough."],
  ambiguous: ["Ambiguous", "It fits several classes equally well. Try a closer, sharper image."],
  mirrored: ["Mirrored", "This is the mirror image of an enrolled object. Settings can allow that."],
  out_of_range: [
    "Out of range",
    "It fits, but its size, stretch or visible part is outside this collection's limits.",
  ],
  multiple: ["Several objects", "The image shows more than one object. “Every object” finds them all."],
};
const HINT_MESSAGES = {
  glare: "Glare: tilt the object or move the light.",
  blur: "Blur: hold the camera still and let it focus.",
  too_small: "Too small: move closer.",
  too_dark: "Too dark: add light.",
  occluded: "Partly hidden: uncover the object and keep all of it in the frame.",
};

export const EMBEDDED_METHOD_NOTE =
  "The embedded method compares whole images, so it recognises only images that are framed like the examples.";

export function getAcceptedMatches({ label, matches }) {
  return label === null ? [] : matches.slice(0, 1);
}

export function formatRejection(reason) {
  return REJECTION_MESSAGES[reason][0];
}

export function formatHints(hints) {
  return hints.map((hint) => HINT_MESSAGES[hint] ?? hint);
}

function formatVisibleFraction({ visible_fraction: fraction }) {
  return fraction === null ? null : `${Math.round(100 * fraction)}% visible`;
}

/** Return the best match of a rejected query, in a list, if it was located well enough to draw. */
function getLocatedRejections({ label, reason, matches: [match] }) {
  if (label !== null || !match) return [];
  const isLocated = reason !== "unknown" || match.visible_fraction >= MIN_DRAWN_VISIBLE_FRACTION;
  return isLocated ? [match] : [];
}

/** `result` is a classification or a detection. */
export function createResultOverlay(result) {
  if (!result.objects)
    return createOutlineOverlay(result, getAcceptedMatches(result), getLocatedRejections(result));
  const candidates = result.candidates.map((item) => ({ ...item, caption: formatRejection(item.reason) }));
  return createOutlineOverlay(result, result.objects, candidates);
}

export function createBanner(kind, title, text) {
  const content = h("div", {}, h("h2", {}, title), h("p", {}, text));
  return h(`div.result-banner.${kind}`, {}, createIcon(BANNER_ICONS[kind] ?? "alert"), content);
}

export function createResultBanner({ label, reason, matches }) {
  if (label === null) return createBanner("warning", ...REJECTION_MESSAGES[reason]);
  const parts = [
    `Recognised with a score of ${matches[0].score.toFixed(2)}`,
    formatVisibleFraction(matches[0]),
  ];
  return createBanner("success", label, parts.filter(Boolean).join(" · "));
}

export function createClassificationSummary(result) {
  const [acceptedMatch] = getAcceptedMatches(result);
  const drawnMatch = acceptedMatch ?? getLocatedRejections(result)[0];
  const hints = formatHints(result.hints).map((text) => h("li", {}, text));
  const hintTitle = h("strong", {}, acceptedMatch ? "For a better photograph" : "Retake the photograph");
  return [
    createResultBanner(result),
    hints.length > 0 && createNotice([hintTitle, h("ul", {}, hints)], acceptedMatch ? "neutral" : "warning"),
    acceptedMatch && createMetadataList(acceptedMatch.metadata),
    drawnMatch && createDifferenceLegend([drawnMatch], `the example of “${drawnMatch.label}”`),
  ];
}

export function createDetectionSummary(page, { objects, candidates }) {
  const isNumbered = objects.length + candidates.length > 1;
  return [
    createDetectionBanner(objects, candidates),
    createDifferenceLegend([...objects, ...candidates], "the example"),
    createRanking(page, "Objects", objects, { firstNumber: isNumbered && 1, hasDetails: true }),
    createRanking(page, "Located, but not accepted", candidates, {
      firstNumber: isNumbered && objects.length + 1,
      hasDetails: true,
    }),
  ];
}

function createDetectionBanner(objects, candidates) {
  const candidateText = `Dashed: ${formatCount(candidates.length, "object")} located but not accepted.`;
  if (!objects.length) {
    return candidates.length
      ? createBanner("warning", "Nothing accepted", candidateText)
      : createBanner("warning", "Nothing found", "No enrolled object was recognised in this image.");
  }
  const text = objects.every((object) => object.outline)
    ? "Each is outlined in the image."
    : "This collection's method treats the whole image as one object, so there is no outline.";
  const title = `${formatCount(objects.length, "object")} found`;
  return createBanner("success", title, candidates.length ? `${text} ${candidateText}` : text);
}

function createDifferenceLegend(matches, exampleName) {
  const hasDifferences = matches.some((match) => match.differences.length > 0);
  return hasDifferences && h("p.muted.difference-legend", {}, `Red areas differ from ${exampleName}.`);
}

/** Create a thumbnail of the server's crop, which downloads it at full size. */
function createCropLink({ crop, label }) {
  const properties = { href: crop, download: `${label}.jpg`, title: "Download the rectified object" };
  return h("a.thumbnail.crop", properties, h("img", { src: crop, alt: `${label}, rectified` }));
}

/** Show the rectified object beside the matched example. Only an accepted match has the server's `crop`. */
export async function createMatchComparison(page, image, query, match) {
  const example =
    page.writable &&
    match?.example &&
    (await sendRequest("GET", `${page.path}/examples/${match.example}`).catch(() => null));
  const object = match?.crop
    ? createCropLink(match)
    : example &&
      match.transform &&
      h("div.thumbnail", {}, rectifyImage(image, query, match.transform, example));
  return h(
    "div.pair",
    {},
    object && createFigure(object, match.transform ? "Your image, rectified" : "Your image"),
    example &&
      createFigure(
        createThumbnail(page.name, match.example),
        createClassLink(page, match, `The example of ${match.label}`),
      ),
  );
}

function createClassLink(page, match, text) {
  return page.writable ? h("a.link", { href: getClassAddress(page.name, match.class_id) }, text) : text;
}

function createRanking(page, title, matches, { firstNumber, hasDetails } = {}) {
  const rows = matches.map((match, index) => {
    const details = [hasDetails && formatVisibleFraction(match), formatMetadata(match.metadata)];
    return h(
      "li",
      {},
      firstNumber && h("span.number", {}, String(firstNumber + index)),
      match.crop
        ? createCropLink(match)
        : page.writable && match.example && createThumbnail(page.name, match.example),
      h(
        "div.description",
        {},
        h("span.name", {}, createClassLink(page, match, match.label)),
        match.reason &&
          h(
            "span.badge.warning",
            { title: REJECTION_MESSAGES[match.reason][1] },
            formatRejection(match.reason),
          ),
        h("small.single-line", {}, details.filter(Boolean).join(" · ")),
      ),
      h("progress", { value: match.score, "aria-hidden": true }),
      h("span.score", {}, match.score.toFixed(2)),
    );
  });
  return matches.length > 0 && h("section.stack.compact", {}, h("h3", {}, title), h("ol.ranking", {}, rows));
}

export function createRunnerUpRanking(page, result) {
  const acceptedCount = getAcceptedMatches(result).length;
  return createRanking(
    page,
    acceptedCount ? "Runners-up" : "Nearest classes",
    result.matches.slice(acceptedCount),
  );
}

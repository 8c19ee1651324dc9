// The labelled queries of a selection of files.

import { assignLabels } from "../enrolment/labels.js";

export const QUERY_MANIFEST_NAME = "manifest.json";
const QUERY_MANIFEST_PATH = /^([^/]+\/)?manifest\.json$/;

/**
 * Return items with `labels` or a `skipReason`, or undefined if the user cancels.
 * A zip has neither, because the server labels its entries.
 */
export async function listQueries(files) {
  const manifests = files.filter(({ path }) => QUERY_MANIFEST_PATH.test(path));
  if (manifests.length === 1) return readQueryManifest(files, manifests[0]);
  const items = await assignLabels(files, "Evaluate");
  // A file in several rows of a spreadsheet has each row's label.
  return (
    items &&
    [...Map.groupBy(items, (item) => item.file ?? item).values()].map((rows) => ({
      ...rows[0],
      labels: rows[0].label ? rows.map((row) => row.label) : undefined,
    }))
  );
}

async function readQueryManifest(files, manifest) {
  let queries;
  try {
    ({ queries } = JSON.parse(await manifest.file.text()));
  } catch (error) {
    throw new Error(`${QUERY_MANIFEST_NAME} is not valid JSON. ${error.message}`);
  }
  const isValidQuery = (query) => typeof query?.file === "string" && Array.isArray(query.labels);
  if (!Array.isArray(queries) || !queries.every(isValidQuery))
    throw new Error(
      `${QUERY_MANIFEST_NAME} needs a list of "queries", each with a "file" and a list of "labels".`,
    );
  const directory = manifest.path.slice(0, -QUERY_MANIFEST_NAME.length);
  const filesByPath = new Map(files.map(({ path, file }) => [path.normalize(), file]));
  return queries.map(({ file: path, labels }) => {
    const file = filesByPath.get((directory + path.replace(/^\.\//, "")).normalize());
    return file
      ? { path, file, labels }
      : { path, skipReason: `listed in ${QUERY_MANIFEST_NAME}, but not found` };
  });
}

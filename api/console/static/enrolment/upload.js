// Batched upload of labelled files.

import { getCollectionPath, sendRequest } from "../api.js";
import { fetchSameCollection } from "../changes.js";
import { formatSkipReason } from "../messages.js";

const MAX_BATCH_FILES = 16;
const MAX_BATCH_BYTES = 16 << 20;
const INVALID_FILE_STATUSES = [413, 415, 422];

/**
 * Upload `files` (see assignLabels) and pass the completed fraction to `onProgress`.
 * Never rejects: an error that no single file caused stops the upload and is returned as `error`.
 */
export async function enrolFiles(collection, files, onProgress) {
  const uploads = files.filter((item) => !item.skipReason);
  const skipped = files
    .filter((item) => item.skipReason)
    .map((item) => ({ filename: item.path, reason: item.skipReason }));
  const outcome = { examples: [], skipped, warnings: [], error: null };
  let completedCount = 0;

  async function enrolBatch(batch) {
    try {
      await fetchSameCollection(collection);
      const response = await uploadBatch(collection.name, batch, (fraction) =>
        onProgress((completedCount + fraction * batch.length) / uploads.length),
      );
      outcome.examples = outcome.examples.concat(response.examples);
      outcome.warnings = outcome.warnings.concat(response.warnings);
      for (const file of response.skipped)
        skipped.push({ filename: file.filename, reason: formatSkipReason(file) });
    } catch (error) {
      if (!INVALID_FILE_STATUSES.includes(error.status)) throw error;
      if (batch.length > 1) {
        // One file can fail a whole request, so isolate it.
        for (const item of batch) await enrolBatch([item]);
        return;
      }
      skipped.push({ filename: batch[0].path, reason: error.message });
    }
    completedCount += batch.length;
  }

  try {
    for (const batch of splitIntoBatches(uploads, needsOwnRequest)) await enrolBatch(batch);
  } catch (error) {
    outcome.error = error;
  }
  return outcome;
}

/** A request labels all of its files or none, which excludes a zip, and has one region for all of them. */
function needsOwnRequest({ label, box, polygon }) {
  return label === undefined || Boolean(box || polygon);
}

export function* splitIntoBatches(files, isSentAlone) {
  let [batch, byteCount] = [[], 0];
  for (const item of files.toSorted((first, second) => first.path.localeCompare(second.path))) {
    if (isSentAlone(item)) {
      yield [item];
      continue;
    }
    if (batch.length === MAX_BATCH_FILES || (batch.length && byteCount + item.file.size > MAX_BATCH_BYTES)) {
      yield batch;
      [batch, byteCount] = [[], 0];
    }
    batch.push(item);
    byteCount += item.file.size;
  }
  if (batch.length) yield batch;
}

function uploadBatch(name, batch, onProgress) {
  const body = new FormData();
  const hasMetadata = batch.some((item) => item.metadata);
  for (const { path, file, label, box, polygon, metadata } of batch) {
    body.append("images", file, path);
    if (label !== undefined) body.append("label", label);
    if (box) body.append("box", box.join());
    if (polygon) body.append("polygon", polygon.join());
    if (hasMetadata) body.append("metadata", metadata ? JSON.stringify(metadata) : ""); // blank keeps the class's
  }
  return sendRequest("POST", `${getCollectionPath(name)}/examples`, {
    query: { skip_invalid: true },
    body,
    onProgress,
  });
}

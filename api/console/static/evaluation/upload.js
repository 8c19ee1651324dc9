// Submission of an evaluation: create the job, upload its queries in batches, and start it.

import { sendRequest, startJob } from "../api.js";
import { splitIntoBatches } from "../enrolment/upload.js";
import { formatSkipReason } from "../messages.js";
import { QUERY_MANIFEST_NAME } from "./queries.js";

/** Submit the usable `items` (see listQueries). Each other file goes to `onSkip` with its reason. */
export async function submitEvaluation(request, items, { onProgress, onSkip }) {
  for (const { path, skipReason } of items) if (skipReason) onSkip({ filename: path, reason: skipReason });
  const uploads = items.filter((item) => !item.skipReason);
  const job = await startJob({ ...request, kind: "evaluation" });
  const path = `v1/jobs/${job.id}`;
  let [completedCount, queryCount] = [0, 0];
  try {
    for (const batch of splitIntoBatches(uploads, (item) => !item.labels)) {
      const response = await sendRequest("POST", `${path}/queries`, {
        query: { skip_invalid: true },
        body: buildBatchBody(batch),
        onProgress: (fraction) => onProgress((completedCount + fraction * batch.length) / uploads.length),
      });
      for (const file of response.skipped)
        onSkip({ filename: file.filename, reason: formatSkipReason(file) });
      [completedCount, queryCount] = [completedCount + batch.length, response.total];
    }
    if (!queryCount) throw new Error("The selection has no usable photograph.");
    await sendRequest("POST", `${path}/start`);
  } catch (error) {
    // If the deletion fails too, the job is listed and can be cancelled.
    await sendRequest("DELETE", path).catch(() => null);
    throw error;
  }
}

/** Parts are named by index, because multipart encoding alters some characters of a file name. */
function buildBatchBody(batch) {
  const body = new FormData();
  if (!batch[0].labels) {
    body.append("images", batch[0].file, batch[0].path);
    return body;
  }
  const queries = batch.map(({ path, labels }, index) => ({ file: String(index), name: path, labels }));
  body.append("images", new Blob([JSON.stringify({ queries })]), QUERY_MANIFEST_NAME);
  batch.forEach(({ file }, index) => body.append("images", file, String(index)));
  return body;
}

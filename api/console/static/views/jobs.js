// A list of a collection's jobs, kept current by polling.

import { sendRequest } from "../api.js";
import { notifyChange } from "../changes.js";
import { h, reconcileChildren, setChildren } from "../dom.js";
import { createNotice } from "../widgets.js";
import { createJobCard, isFinished, showProgress } from "./job.js";

const MAX_FETCHED_JOBS = 100;
const MAX_LISTED_JOBS = 20;
const ACTIVE_POLL_INTERVAL_MS = 700;
const IDLE_POLL_INTERVAL_MS = 5000;

/** Return { element, refresh } for the newest jobs that pass `isListed`. */
export async function createJobList(page, isListed, emptyState = h("div")) {
  const list = h("div.stack");
  const errorContainer = h("div");
  const cards = new Map();
  let timer;

  /** A card is rebuilt only when its job's status changes, to preserve focus and scroll position. */
  async function getJobCard(job, index) {
    const cached = cards.get(job.id);
    if (cached?.status !== job.status) {
      const jobWithResult = job.status === "succeeded" ? await sendRequest("GET", `v1/jobs/${job.id}`) : job;
      const element = createJobCard(page, jobWithResult, pollJobs, index === 0);
      cards.set(job.id, { status: job.status, element });
      if (job.kind === "refit" && isFinished(job)) notifyChange(page.name);
    }
    return showProgress(cards.get(job.id).element, job);
  }

  async function pollJobs() {
    let pollInterval = IDLE_POLL_INTERVAL_MS;
    try {
      const response = await sendRequest("GET", "v1/jobs", {
        query: { collection: page.name, limit: MAX_FETCHED_JOBS },
      });
      const jobs = response.jobs.filter(isListed).slice(0, MAX_LISTED_JOBS);
      reconcileChildren(list, jobs.length ? await Promise.all(jobs.map(getJobCard)) : [emptyState]);
      if (!jobs.every(isFinished)) pollInterval = ACTIVE_POLL_INTERVAL_MS;
      setChildren(errorContainer);
    } catch (error) {
      setChildren(errorContainer, createNotice(error.message));
    }
    clearTimeout(timer);
    timer = setTimeout(() => page.signal.aborted || pollJobs(), pollInterval);
  }

  await pollJobs();
  return { element: h("div.stack", {}, errorContainer, list), refresh: pollJobs };
}

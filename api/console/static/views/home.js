// The collection list, with creation, import and the sample collection.

import { getCollectionPath, sendRequest } from "../api.js";
import { fetchCollectionOrNull, keepLatest, listenForChanges, sendWrite } from "../changes.js";
import { createIcon, formatCollectionSize, h, setChildren } from "../dom.js";
import { enqueueEnrolment } from "../enrolment/queue.js";
import { createFilePicker } from "../files.js";
import { createThumbnail } from "../images.js";
import {
  createButton,
  createEmptyState,
  createField,
  createNotice,
  createPagedGrid,
  openFormDialog,
  showError,
} from "../widgets.js";

const PAGE_SIZE = 24;
const THUMBNAIL_COUNT = 4;
const SAMPLES_COLLECTION = "samples";
const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}";
const NAME_HINT = "Up to 64 letters, digits, dots, hyphens and underscores, starting with a letter or digit.";
const INTRODUCTION =
  "A collection holds a few labelled images of each of your objects. " +
  "From those alone, they are recognised at any angle, size or slant. There is nothing to train.";

export async function renderHomeView(signal) {
  // A slow request must not redirect a user who has already left this view.
  const openTab = (name, tab) => signal.aborted || (location.hash = `#/${name}/${tab}`);
  const actions = [
    createButton([createIcon("plus"), "New collection"], () => promptForNewCollection(openTab), "primary"),
    createButton([createIcon("image"), "Try the samples"], () => enrolSamples(openTab)),
    createFilePicker("Import", "upload", { accept: ".zip" }, ([{ file }]) => promptForImport(file, openTab)),
  ];
  const view = h("div.stack");
  const fetchPage = (cursor) => sendRequest("GET", "v1/collections", { query: { cursor, limit: PAGE_SIZE } });
  const loadCollections = keepLatest(
    () => createPagedGrid("collections", fetchPage, "collections", createCollectionCard),
    (grid) =>
      setChildren(
        view,
        grid.querySelector("a")
          ? [h("div.heading", {}, h("h1", {}, "Collections"), h("div.actions", {}, actions)), grid]
          : createEmptyState("scan", "Teach it your objects", INTRODUCTION, actions),
      ),
  );
  listenForChanges(signal, () => loadCollections().catch(showError));
  await loadCollections();
  return view;
}

function createCollectionCard(collection) {
  const { name } = collection;
  const thumbnailRow = h("div.thumbnail-row");
  sendRequest("GET", `${getCollectionPath(name)}/classes`, { query: { limit: THUMBNAIL_COUNT } }).then(
    ({ classes }) => thumbnailRow.append(...classes.map((summary) => createThumbnail(name, summary.example))),
    () => thumbnailRow.remove(),
  );
  const title = h("div.heading", {}, h("h2", {}, name), h("span.badge", {}, collection.method));
  return h(
    "a.card.stack.compact",
    { href: `#/${name}/classes` },
    thumbnailRow,
    title,
    h("p.muted", {}, formatCollectionSize(collection)),
  );
}

function promptForName({ title, submitLabel, value = "", warning }, submitName) {
  const input = h("input", {
    value,
    required: true,
    autofocus: true,
    pattern: NAME_PATTERN,
    title: NAME_HINT,
    autocapitalize: "none",
  });
  const children = [warning && createNotice(warning, "warning"), createField("Name", input, NAME_HINT)];
  return openFormDialog(title, children, submitLabel, () => submitName(input.value));
}

class NameInUseError extends Error {
  constructor(name) {
    super(`A collection named “${name}” already exists. Choose another name.`);
  }
}

/** A PUT without settings leaves an existing collection unchanged, and then returns 200, not 201. */
async function createCollection(name) {
  const { status, json } = await sendWrite(name, "PUT", getCollectionPath(name), {
    json: {},
    withStatus: true,
  });
  if (status !== 201) throw new NameInUseError(name);
  return json;
}

function promptForNewCollection(openTab) {
  return promptForName({ title: "New collection", submitLabel: "Create" }, async (name) => {
    await createCollection(name);
    openTab(name, "classes");
  });
}

function promptForImport(file, openTab) {
  const value = file.name.replace(/(\.ume)?\.zip$/i, "");
  return promptForName({ title: "Import a collection", submitLabel: "Import", value }, async (name) => {
    // The server would replace an empty collection of this name, with its settings.
    if (await fetchCollectionOrNull(name)) throw new NameInUseError(name);
    await sendWrite(name, "POST", `${getCollectionPath(name)}/import`, { body: file });
    openTab(name, "classes");
  });
}

async function enrolSamples(openTab) {
  const file = new File([await sendRequest("GET", "console/samples.zip", { blob: true })], "samples.zip");
  const collection = await createCollection(SAMPLES_COLLECTION).catch((error) => {
    if (!(error instanceof NameInUseError)) throw error;
    return promptForName(
      { title: "Try the samples", submitLabel: "Create", warning: error.message },
      createCollection,
    );
  });
  if (!collection) return;
  const { error } = await enqueueEnrolment(collection, [{ path: file.name, file }]);
  if (!error) openTab(collection.name, "playground");
}

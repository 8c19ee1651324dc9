// Views for a user with no API key, or with a classify-only key.

import { sendRequest, apiKey } from "../api.js";
import { h, createIcon } from "../dom.js";
import { createField, createForm } from "../widgets.js";

const INVALID_KEY_MESSAGE = "The service does not know that key.";

export function renderApiKeyView(onAccepted) {
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  const signIn = async () => {
    const enteredKey = input.value.trim();
    if (!/^[!-~]+$/.test(enteredKey)) throw new Error(INVALID_KEY_MESSAGE);
    apiKey.set(enteredKey);
    if ((await sendRequest("GET", "v1/info")).access !== "none") return onAccepted();
    apiKey.clear();
    throw new Error(INVALID_KEY_MESSAGE);
  };
  const hint = "It is kept until this tab closes. Under Docker Compose, the API's log says how to read it.";
  return createAccessCard(
    "This service needs an API key",
    createForm(createField("API key", input, hint), "Continue", signIn),
  );
}

export function renderCollectionNameView() {
  const input = h("input", { required: true, autofocus: true, autocapitalize: "none" });
  const openCollection = () => (location.hash = `#/${encodeURIComponent(input.value.trim())}/recognise`);
  const hint = "This key may recognise images, but not list or change collections.";
  return createAccessCard(
    "Which collection?",
    createForm(createField("Collection", input, hint), "Open", openCollection),
  );
}

function createAccessCard(title, content) {
  return h(
    "section.card.stack.access-card",
    {},
    h("div.feature-icon", {}, createIcon("key")),
    h("h1", {}, title),
    content,
  );
}

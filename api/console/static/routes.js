// Addresses have the form #/NAME/TAB[/ARGUMENT][?QUERY].

/** Throws URIError if `hash` has malformed percent-encoding. */
export function parseRoute(hash) {
  const [path, query] = hash.split(/\?(.*)/s);
  const [name, tab, argument] = path.split("/").slice(1).map(decodeURIComponent);
  return { name, tab, argument, query: new URLSearchParams(query) };
}

/** Null values are omitted, and a list repeats its key. */
export function formatQuery(query) {
  const entries = Object.entries(query).flatMap(([key, value]) => [value].flat().map((item) => [key, item]));
  return `?${new URLSearchParams(entries.filter(([, value]) => value != null))}`.replace(/^\?$/, "");
}

/** Return the address of class `id`, or of the class list if `id` is null. */
export function getClassAddress(name, id, query = {}) {
  return `#/${name}/classes${id ? `/${encodeURIComponent(id)}` : ""}${formatQuery(query)}`;
}

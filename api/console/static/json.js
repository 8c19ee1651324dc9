// JSON parsing that keeps integers beyond 2^53 exact, so that editing metadata does not round a long id.

const LONG_INTEGER = /[:,[]\s*-?\d{16}/;

export function parseJson(text) {
  if (!JSON.rawJSON || !LONG_INTEGER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, { source }) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

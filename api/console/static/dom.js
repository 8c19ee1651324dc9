// Elements are built from nodes and never from markup, so a label or a file name is always text.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Create an element from "tag.class.class", its properties (or attributes, if hyphenated) and its children. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  return setChildren(element, ...children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return setChildren(element, ...children);
}

/** Replace the children. Lists are flattened, and false and null are omitted. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Make `children` the children of `element` without detaching those that stay, which would drop the focus. */
export function reconcileChildren(element, children) {
  const keptChildren = new Set(children);
  for (const child of [...element.children]) if (!keptChildren.has(child)) child.remove();
  let nextChild = element.firstElementChild;
  for (const child of children) {
    if (child === nextChild) nextChild = child.nextElementSibling;
    else element.insertBefore(child, nextChild);
  }
}

export function createIcon(name) {
  return createSvgElement(
    "svg",
    { class: "icon", "aria-hidden": true },
    createSvgElement("use", { href: `console/icons.svg#${name}` }),
  );
}

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

export function formatCollectionSize(collection, separator = " · ") {
  return `${formatCount(collection.classes, "class", "classes")}${separator}${formatCount(collection.examples, "example")}`;
}

export function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

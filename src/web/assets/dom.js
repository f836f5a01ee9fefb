// Small helpers for the document.

export const TYPING = "textarea, select, input:not([type=checkbox], [type=range])";

/**
 * The first match, which the page is known to have.
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement}
 */
export function one(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/**
 * The nearest match at or above an event's target.
 * @param {EventTarget | null} target
 * @param {string} selector
 */
export function above(target, selector) {
  const found = target instanceof Element ? target.closest(selector) : null;
  return found instanceof HTMLElement ? found : null;
}

/**
 * A copy of one of the shell's templates. What goes into its slots stays text.
 * @param {string} name
 * @param {Record<string, string>} [texts]
 */
export function fromTemplate(name, texts = {}) {
  const template = /** @type {HTMLTemplateElement} */ (one(`template#${name}`));
  const copy = one("*", document.importNode(template.content, true));
  for (const [slot, text] of Object.entries(texts)) one(`[data-slot=${slot}]`, copy).append(...prose(text));
  return copy;
}

/**
 * Text, with what is in backticks set as code if they pair up.
 * @param {string} text
 */
export function prose(text) {
  const parts = text.split("`");
  if (parts.length % 2 === 0) return [text];
  return parts.map((part, place) =>
    place % 2 === 0 ? part : Object.assign(document.createElement("code"), { textContent: part }),
  );
}

/** @type {Record<string, Intl.DateTimeFormat>} */
const TIME_FORMATS = {
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
  date: new Intl.DateTimeFormat(undefined, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  }),
};

/**
 * HTML from the server, with its times in the owner's zone.
 * @param {string} html
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const time of template.content.querySelectorAll("time")) {
    time.textContent = TIME_FORMATS[time.dataset.show ?? ""]?.format(new Date(time.dateTime)) ?? time.textContent;
  }
  return template.content;
}

/**
 * Gives any element the focus, and brings it into view.
 * @param {HTMLElement} element
 * @param {ScrollLogicalPosition} [block]
 */
export function focus(element, block = "nearest") {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

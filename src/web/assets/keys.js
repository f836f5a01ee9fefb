// The keyboard. A key presses whatever has it as its `data-key`, or else moves the focus.

import { commentOn } from "./comments.js";
import { above, all, focus, one, TYPING } from "./dom.js";

const STOPS = "[data-stop], .file[open] .code-line";
const FILES = ".file > summary";
const UNTESTED = ".untested[id]";

/** @type {Record<string, () => void>} */
const MOVES = {
  j: () => move(STOPS, 1, "nearest"),
  k: () => move(STOPS, -1, "nearest"),
  n: () => move(FILES, 1, "start"),
  p: () => move(FILES, -1, "start"),
  u: () => move(UNTESTED, 1, "center"),
  c: () => commentOn(above(document.activeElement, ".code-line")),
};

/**
 * To the next match after the focus, or to the last before it.
 * @param {string} selector
 * @param {1 | -1} direction
 * @param {ScrollLogicalPosition} block
 */
function move(selector, direction, block) {
  const from = document.activeElement ?? document.body;
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const matches = all(selector);
  if (direction < 0) matches.reverse();
  const next = matches.find((match) => from.compareDocumentPosition(match) & side && match.checkVisibility());
  if (next) focus(next, block);
}

/**
 * One in the row that has the focus wins, and one in another row does not count.
 * @param {string} key
 */
function controlFor(key) {
  const controls = all(`[data-key="${CSS.escape(key)}"]`);
  const row = above(document.activeElement, "[data-scope]");
  /** @param {HTMLElement | null} scope */
  const within = (scope) => controls.find((control) => above(control, "[data-scope]") === scope);
  return within(row) ?? within(null);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.defaultPrevented) return;
  const field = above(event.target, TYPING);
  const isInDialog = document.querySelector("dialog[open]") !== null;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target instanceof HTMLFormElement)) {
    const form = above(event.target, "form");
    if (form) all("button:not([type=button])", form)[0]?.click();
    return;
  }
  if (event.key === "Escape" && !isInDialog) {
    field?.blur();
    one("#toasts").replaceChildren();
    return;
  }
  const isShortcut = !field && !isInDialog && !event.ctrlKey && !event.metaKey && !event.altKey;
  if (!isShortcut || !(/** @type {HTMLInputElement} */ (one("#use-keys")).checked)) return;

  const control = controlFor(event.key);
  const action = Object.hasOwn(MOVES, event.key) ? MOVES[event.key] : undefined;
  if (!control && !action) return;
  event.preventDefault();
  if (control?.matches(TYPING)) focus(control);
  else if (control) control.click();
  else action?.();
}

export function handleKeys() {
  document.addEventListener("keydown", onKey);
}

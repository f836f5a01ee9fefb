// What the owner has typed and not sent. No update and no step to another screen may lose it.

import { above, all, one, TYPING } from "./dom.js";

/** @type {Map<string, string>} */
const drafts = new Map();
/** The forms that have been sent, and not typed in since. */
const sent = new WeakSet();

/** @param {Element} field */
const keyOf = (field) => `${location.pathname} ${field.closest("form")?.id}`;
const composers = () => /** @type {HTMLTextAreaElement[]} */ (all("form[id] textarea"));

/**
 * Typing goes on in a dialog if an update has taken its field away. Else the next letters would be shortcuts.
 * @param {Element | null} field What had the focus before the update.
 */
export function rescue(field) {
  const isField = field instanceof HTMLTextAreaElement || field instanceof HTMLInputElement;
  if (!isField || field.isConnected || !field.matches(TYPING) || (field.form && sent.has(field.form))) return;
  const dialog = /** @type {HTMLDialogElement} */ (one("#unsent"));
  const copy = /** @type {HTMLTextAreaElement} */ (one("textarea", dialog));
  copy.value = field.value;
  dialog.showModal();
  copy.focus();
}

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => {
    const form = above(target, "form");
    if (form) sent.delete(form);
    if (form?.id && target instanceof HTMLTextAreaElement) drafts.set(keyOf(target), target.value);
  });
  document.addEventListener("submit", ({ target }) => target && sent.add(target));
  document.addEventListener("sent", ({ target }) => target instanceof Element && drafts.delete(keyOf(target)));
  document.addEventListener("screen", () => {
    for (const field of composers()) field.value ||= drafts.get(keyOf(field)) ?? "";
  });
}

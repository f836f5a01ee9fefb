// Comments on the diff's lines. The browser keeps them until they are sent.

import { above, all, focus, fromTemplate, one } from "./dom.js";

/** @typedef {{ path: string, line: number, removed: boolean, code: string, text: string }} Comment */

const QUOTED_CHARACTERS = 200;

/**
 * The line that each box was opened on.
 * @type {WeakMap<Element, Comment>}
 */
const placeOfBox = new WeakMap();

const storageKey = () => `clk-comments-${one(".screen").dataset.run}`;
const canComment = () => document.querySelector("#listed-comments") !== null;

/** @returns {Comment[]} */
function saved() {
  return JSON.parse(localStorage.getItem(storageKey()) ?? "[]");
}

/**
 * @param {Comment} one
 * @param {Comment} other
 */
function isSamePlace(one, other) {
  return one.path === other.path && one.line === other.line && one.removed === other.removed && one.code === other.code;
}

/**
 * One with no text is removed.
 * @param {Comment} comment
 */
function save(comment) {
  const comments = saved().filter((other) => !isSamePlace(other, comment));
  if (comment.text.trim()) comments.push(comment);
  localStorage.setItem(storageKey(), JSON.stringify(comments));
  showList();
}

/**
 * @param {HTMLElement} line
 * @returns {Comment}
 */
function emptyCommentOn(line) {
  return {
    path: above(line, ".file")?.dataset.path ?? "",
    line: Number(line.dataset.new ?? line.dataset.old),
    removed: line.dataset.new === undefined,
    code: [...(line.firstChild?.textContent ?? "").trim()].slice(0, QUOTED_CHARACTERS).join(""),
    text: "",
  };
}

/**
 * The field below a line, which it makes if there is none.
 * @param {HTMLElement} line
 * @param {Comment} comment
 */
function fieldBelow(line, comment) {
  if (line.nextElementSibling?.matches(".comment")) return one("textarea", line.nextElementSibling);
  const place = { ...comment, text: "" };
  const box = fromTemplate("comment");
  placeOfBox.set(box, place);
  const field = /** @type {HTMLTextAreaElement} */ (one("textarea", box));
  field.value = comment.text;
  field.ariaLabel = `Comment on ${place.path}, line ${place.line}`;
  const leave = () => {
    if (box.previousElementSibling instanceof HTMLElement) focus(box.previousElementSibling);
    if (!field.value.trim()) box.remove();
  };
  field.addEventListener("input", () => save({ ...place, text: field.value }));
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey))) return;
    event.preventDefault();
    leave();
  });
  one("button", box).addEventListener("click", () => {
    field.value = "";
    save(place);
    leave();
  });
  line.after(box);
  return field;
}

/** @param {HTMLElement | null} line */
export function commentOn(line) {
  if (line?.matches(".file .code-line") && canComment()) focus(fieldBelow(line, emptyCommentOn(line)));
}

/**
 * The nearest line that says what the comment's line said, since later work may have moved that.
 * @param {Comment} comment
 */
function lineOf(comment) {
  const side = comment.removed ? ":not([data-new])" : "[data-new]";
  const lines = all(`.file[data-path="${CSS.escape(comment.path)}"] .code-line${side}`);
  /** @param {HTMLElement} line */
  const distance = (line) => Math.abs(Number(line.dataset.new ?? line.dataset.old) - comment.line);
  lines.sort((one, other) => distance(one) - distance(other));
  return lines.find((line) => emptyCommentOn(line).code === comment.code);
}

/** A comment whose line has changed since is still listed, and still sent. */
function showInDiff() {
  for (const box of all("div.comment")) {
    const place = placeOfBox.get(box);
    const line = place && lineOf(place);
    if (line?.nextElementSibling === box) continue;
    const hadFocus = box.contains(document.activeElement);
    if (line) line.after(box);
    else box.remove();
    if (hadFocus) one("textarea", box).focus();
  }
  for (const comment of saved()) {
    const line = lineOf(comment);
    if (line) fieldBelow(line, comment);
  }
}

/**
 * The comment with the number that its line has now.
 * @param {Comment} comment
 */
function renumbered(comment) {
  const line = lineOf(comment);
  return line ? { ...comment, line: emptyCommentOn(line).line } : comment;
}

function showList() {
  const comments = saved();
  const rows = comments.map((comment) => {
    const place = `${comment.path}:${renumbered(comment).line}`;
    const row = fromTemplate("listed-comment", { place, text: comment.text });
    one("button", row).addEventListener("click", () => {
      save({ ...comment, text: "" });
      showAfresh();
    });
    return row;
  });
  one("#listed-comments ul").replaceChildren(...rows);
  /** @type {HTMLInputElement} */ (one("#listed-comments input")).value = JSON.stringify(comments.map(renumbered));
  document.querySelector("#comment-count")?.replaceChildren(comments.length > 0 ? String(comments.length) : "");
  document.querySelector("#unsent-comments")?.toggleAttribute("hidden", comments.length === 0);
}

function showAfresh() {
  for (const box of all("div.comment")) box.remove();
  showInDiff();
  showList();
}

export function handleComments() {
  document.addEventListener("screen", () => {
    document.body.classList.toggle("can-comment", canComment());
    if (!canComment()) return;
    showInDiff();
    if (!document.querySelector("#redo[open]")) showList();
  });
  document.addEventListener("click", (event) => {
    const line = above(event.target, ".file .code-line");
    // Its numbers are the line itself, and its code is a child.
    if (line === event.target) commentOn(line);
    else if (line && getSelection()?.isCollapsed) focus(line);
  });
  // Another tab has changed them.
  addEventListener("storage", ({ key }) => canComment() && key === storageKey() && showAfresh());
  document.addEventListener("sent", (event) => {
    if (!above(event.target, "#redo")) return;
    localStorage.removeItem(storageKey());
    showAfresh();
  });
}

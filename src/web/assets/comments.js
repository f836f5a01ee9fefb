// Comments on the diff's lines. The browser keeps them until they are sent.

import { above, all, focus, fromTemplate, one } from "./dom.js";

/** @typedef {{ path: string, line: number, removed: boolean, code: string, text: string }} Comment */

const QUOTED_CHARACTERS = 200;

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
 * @param {string} text
 */
function fieldBelow(line, text) {
  if (line.nextElementSibling?.matches(".comment")) return one("textarea", line.nextElementSibling);
  const place = emptyCommentOn(line);
  const box = fromTemplate("comment");
  const field = /** @type {HTMLTextAreaElement} */ (one("textarea", box));
  field.value = text;
  field.ariaLabel = `Comment on ${place.path}, line ${place.line}`;
  const leave = () => {
    focus(line);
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
  if (line?.matches(".file .code-line") && canComment()) focus(fieldBelow(line, ""));
}

/** A comment whose line has changed since is still listed, and still sent. */
function showInDiff() {
  for (const comment of saved()) {
    const number = comment.removed ? `[data-old="${comment.line}"]:not([data-new])` : `[data-new="${comment.line}"]`;
    const [line] = all(`.file[data-path="${CSS.escape(comment.path)}"] .code-line${number}`);
    if (line && isSamePlace(emptyCommentOn(line), comment)) fieldBelow(line, comment.text);
  }
}

function showList() {
  const comments = saved();
  const rows = comments.map((comment) => {
    const row = fromTemplate("listed-comment", { place: `${comment.path}:${comment.line}`, text: comment.text });
    one("button", row).addEventListener("click", () => {
      save({ ...comment, text: "" });
      showAfresh();
    });
    return row;
  });
  one("#listed-comments ul").replaceChildren(...rows);
  /** @type {HTMLInputElement} */ (one("#listed-comments input")).value = JSON.stringify(comments);
  document.querySelector("#comment-count")?.replaceChildren(comments.length > 0 ? String(comments.length) : "");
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
  document.addEventListener("sent", (event) => {
    if (!above(event.target, "#redo")) return;
    localStorage.removeItem(storageKey());
    showAfresh();
  });
}

// Showing the screen that the address names, and keeping it up to date.

import { above, all, focus, fromTemplate, one, parse } from "./dom.js";
import { rescue } from "./drafts.js";
import { morph } from "./morph.js";
import { Failure, request } from "./server.js";

const main = one("main");
/** A quicker screen needs no sign that it is loading. */
const PATIENCE_MS = 200;

/** The screen that is shown: its path, and the HTML that it was made from. */
let shown = { path: "", html: "" };
/** Counts the loads, so that a slow one cannot replace a later one. */
let loads = 0;
let latestLoad = Promise.resolve();

/** The parts of the page that the script adds to listen for this. */
function announceChange() {
  document.dispatchEvent(new Event("screen"));
}

/**
 * @param {string} address
 * @param {"pushState" | "replaceState"} [how]
 */
export function go(address, how = "pushState") {
  history.replaceState({ scrollY }, "");
  history[how](null, "", address);
  return load();
}

/** Loads the screen, or loads it again. It returns once that, or a later load, is shown. */
export async function load() {
  latestLoad = fetchAndShow(++loads);
  await latestLoad;
  // One that began meanwhile has taken its place.
  await latestLoad;
}

/** @param {number} own */
async function fetchAndShow(own) {
  const path = location.pathname;
  const isAnother = path !== shown.path;
  const timer = setTimeout(() => {
    if (isAnother && own === loads) replace("", fromTemplate("loading"));
  }, PATIENCE_MS);
  try {
    const response = await request(`/views${path.replace(/\/$/, "")}${location.search}`);
    const html = await response.text();
    if (own === loads) show(path, html);
  } catch (error) {
    const failure = Failure.of(error);
    // While the connection is lost, what was last seen is better than nothing.
    if (own === loads && (isAnother || failure.status !== 0)) showFailure(failure);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @param {string} path
 * @param {Node} content
 */
function replace(path, content) {
  shown = { path, html: "" };
  main.replaceChildren(content);
  scrollTo(0, 0);
}

/**
 * @param {string} path
 * @param {string} html
 */
function show(path, html) {
  if (path === shown.path && html === shown.html) return;
  const focused = document.activeElement;
  const rowId = above(focused, "[data-scope]")?.id;
  const isAnother = path !== shown.path;
  if (isAnother) replace(path, parse(html));
  else morph(main, parse(html));
  shown.html = html;
  main.removeAttribute("aria-busy");
  document.title = `${one(".screen").dataset.title} · clk`;
  for (const link of all(".top nav a")) link.ariaCurrent = link.getAttribute("href") === path ? "page" : null;

  // A screen reader then says where the owner has come to.
  if (isAnother) focusHeading();
  // An element that has moved in its list has lost the focus.
  else if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus();
  watchLazyParts();
  announceChange();
  if (!isAnother) rescue(focused);
  // Its row may have moved to another list, or its button be gone. The next key goes on from that row.
  const row = document.getElementById(rowId ?? "");
  if (row && document.activeElement === document.body) all("[data-stop]", row)[0]?.focus();
}

function focusHeading() {
  const heading = one("h1", main);
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}

/** @param {Failure} failure */
function showFailure(failure) {
  /** @type {Record<number, string>} */
  const titles = { 0: "No connection", 401: "This page needs its link", 404: "Not found" };
  const title = titles[failure.status] ?? "This cannot be shown";
  const texts = { title, error: sentence(failure.message), hint: sentence(failure.hint) };
  replace("", fromTemplate("problem", texts));
  main.removeAttribute("aria-busy");
  document.title = `${title} · clk`;
}

/** @param {string} text */
export function sentence(text) {
  return text && `${text[0]?.toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
}

/** @type {WeakMap<Element, string>} */
const loadedFrom = new WeakMap();

const lazyParts = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && target instanceof HTMLElement) loadPart(target);
    }
  },
  { rootMargin: "600px" },
);

function watchLazyParts() {
  lazyParts.disconnect();
  for (const part of all("[data-load]", main)) lazyParts.observe(part);
}

/** @param {HTMLElement} part */
async function loadPart(part) {
  const address = part.dataset.load ?? "";
  if (loadedFrom.get(part) === address) return;
  loadedFrom.set(part, address);
  part.querySelector(".load-error")?.remove();
  try {
    const html = await (await request(address)).text();
    const focused = document.activeElement;
    if (part.dataset.load === address) morph(part, parse(html));
    for (const inner of all("[data-load]", part)) lazyParts.observe(inner);
    announceChange();
    rescue(focused);
  } catch (error) {
    // It is tried again when it next comes into view.
    loadedFrom.delete(part);
    part.prepend(fromTemplate("load-error", { error: sentence(Failure.of(error).message) }));
  }
}

/** Makes the page's links, and the browser's own buttons, load screens. */
export function followLinks() {
  addEventListener("popstate", async ({ state }) => {
    await load();
    scrollTo(0, state?.scrollY ?? 0);
  });
  document.addEventListener("click", (event) => {
    if (above(event.target, "[data-retry]")) load();
    // A chart's links are SVG's.
    const link = event.target instanceof Element ? event.target.closest("a[href]:not([target])") : null;
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const address = link.getAttribute("href") ?? "";
    if (address.startsWith("#")) jumpTo(address.slice(1));
    // Steps within one screen would fill the browser's history.
    else go(address, address.startsWith("?") ? "replaceState" : "pushState");
  });
}

/** @param {string} id */
function jumpTo(id) {
  const target = document.getElementById(id);
  if (!target) return;
  const file = target.closest("details");
  if (file) file.open = true;
  if (file === target) focus(one("summary", file), "start");
  else focus(target, file ? "center" : "start");
}

// Bringing a part of the page up to date in place, so that focus, scrolling and typed text stay.

/** These are the owner's or the script's to set. */
const LEFT_ALONE = new Set(["open", "tabindex", "aria-busy"]);

/**
 * Makes the children of `shown` like those of `wanted`, which it uses up.
 * @param {Element} shown
 * @param {ParentNode} wanted
 */
export function morph(shown, wanted) {
  const wantedIds = new Set([...wanted.children].map((child) => child.id));
  /** @type {Map<string, ChildNode>} */
  const withId = new Map();
  /** @type {ChildNode[]} */
  const withoutId = [];
  for (const child of [...shown.childNodes]) {
    if (isOwn(child)) continue;
    const id = idOf(child);
    if (!id) withoutId.push(child);
    else if (wantedIds.has(id)) withId.set(id, child);
    else child.remove();
  }

  /** @type {ChildNode[]} */
  const children = [];
  let next = 0;
  for (const child of [...wanted.childNodes]) {
    const id = idOf(child);
    const old = id ? withId.get(id) : withoutId[next++];
    if (old?.nodeName === child.nodeName) update(old, child);
    else old?.remove();
    children.push(old?.nodeName === child.nodeName ? old : child);
  }
  for (const child of withoutId.slice(next)) child.remove();

  let place = shown.firstChild;
  for (const child of children) {
    while (place && isOwn(place)) place = place.nextSibling;
    if (child === place) place = place.nextSibling;
    else shown.insertBefore(child, place);
  }
}

/**
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  /** @param {string} name */
  const isSame = (name) => wanted.hasAttribute(name) && wanted.getAttribute(name) === shown.getAttribute(name);
  if (isSame("data-keep") || isSame("data-load") || shown.matches("form[aria-busy]")) return;

  const hasNewValue = wanted.hasAttribute("value") && !isSame("value");
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !LEFT_ALONE.has(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (hasNewValue && shown instanceof HTMLInputElement && !shown.matches(":active, [type=search]:focus")) {
    shown.value = shown.defaultValue;
  }
  // What is to be loaded anew stays until it has been.
  if (wanted.hasChildNodes() || !wanted.hasAttribute("data-load")) morph(shown, wanted);
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/**
 * Whether the script has made it, so that the server knows nothing of it.
 * @param {Node} node
 */
function isOwn(node) {
  return node instanceof Element && node.hasAttribute("data-own");
}

// Sending forms to the API, and saying what came of that.

import { above, all, focus, fromTemplate, one, prose } from "./dom.js";
import { go, load, sentence } from "./screen.js";
import { Failure, post } from "./server.js";

/** @typedef {{ text: string, exit_code: number, warnings: string[], run: string | null }} Outcome */

const SETTING = "settings.";
/** The exit code of work that a budget or the watchdog has halted. */
const HALTED = 3;
const TOAST_MS = 6000;

/**
 * Good news of one line goes by itself. Anything else stays until it is dismissed.
 * @param {string} text
 * @param {"good" | "warn" | "bad"} tone
 */
function toast(text, tone) {
  const toast = fromTemplate("toast", { text });
  toast.classList.add(tone);
  one("button", toast).addEventListener("click", () => toast.remove());
  one("#toasts").append(toast);
  if (tone === "good" && !text.includes("\n")) setTimeout(() => toast.remove(), TOAST_MS);
  return toast;
}

/**
 * @param {Failure} failure
 * @param {HTMLFormElement} form
 */
function report(failure, form) {
  const text = `${sentence(failure.message)} ${sentence(failure.hint)}`;
  const errorLine = form.querySelector("dialog[open] .form-error");
  if (errorLine?.isConnected) {
    errorLine.replaceChildren(...prose(text));
    return;
  }
  const shown = toast(text, "bad");
  // That the server does not answer is true only until it does.
  if (failure.status === 0) document.addEventListener("connected", () => shown.remove(), { once: true });
}

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  const fields = /** @type {HTMLInputElement[]} */ (all("[name]", form));
  return fields.filter((field) => (field.type === "checkbox" ? field.checked : field.value.trim() !== ""));
}

/** @param {HTMLInputElement} field */
function jsonOf(field) {
  if (field.type === "checkbox") return true;
  if (field.type === "number") return field.valueAsNumber;
  if ("json" in field.dataset) return JSON.parse(field.value);
  if ("numbers" in field.dataset) return field.value.match(/\d+/g)?.map(Number) ?? [];
  return field.value;
}

/**
 * @param {HTMLFormElement} form
 * @param {string} given What is sent beside the fields, as JSON.
 */
function bodyOf(form, given) {
  const body = JSON.parse(given);
  for (const field of fieldsOf(form)) {
    if (field.name.startsWith(SETTING)) {
      body.settings = { ...body.settings, [field.name.slice(SETTING.length)]: String(jsonOf(field)).trim() };
    } else {
      body[field.name] = jsonOf(field);
    }
  }
  return body;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  if (form.ariaBusy) return;
  const options = { ...form.dataset, ...button?.dataset };
  const { post: route = "", body = "{}", then, quiet, done = "{text}", ifHalted } = options;
  form.ariaBusy = "true";
  button?.classList.add("sending");
  form.querySelector(".form-error")?.replaceChildren();
  one("#toasts").replaceChildren();
  /** @type {Outcome | Failure} */
  const answer = await post(route, bodyOf(form, body)).catch(Failure.of);
  const isHalted = !(answer instanceof Failure) && answer.exit_code === HALTED;
  const result = isHalted && ifHalted ? new Failure(200, ifHalted, null) : answer;
  form.ariaBusy = null;
  button?.classList.remove("sending");
  if (result instanceof Failure) {
    // The screen comes first, since the new state may have no such form any more.
    await load();
    report(result, form);
    return;
  }

  form.dispatchEvent(new Event("sent", { bubbles: true }));
  form.reset();
  form.closest("dialog")?.close();
  // The screen comes first, so that the next key finds the buttons of the new state.
  await (then && result.run ? go(then.replace("{run}", result.run)) : load());
  const text = result.exit_code === 0 ? done.replace("{text}", () => result.text) : result.text;
  if (result.warnings.length > 0) toast(result.warnings.join("\n"), "warn");
  if (quiet === undefined) toast(text, result.exit_code === 0 ? "good" : "bad");
}

/**
 * A form that only changes the address, such as the history's filters.
 * @param {HTMLFormElement} form
 */
function query(form) {
  const query = new URLSearchParams(location.search);
  for (const field of all("[name]", form)) query.delete(field.getAttribute("name") ?? "");
  query.delete(form.dataset.without ?? "");
  for (const field of fieldsOf(form)) query.set(field.name, field.value);
  go(`?${query}`, "replaceState");
}

/** @param {HTMLElement} button */
function openDialog(button) {
  const dialog = document.getElementById(button.dataset.open ?? "");
  if (!(dialog instanceof HTMLDialogElement)) return;
  for (const [name, value] of Object.entries(JSON.parse(button.dataset.fill ?? "{}"))) {
    /** @type {HTMLInputElement} */ (one(`[name=${name}]`, dialog)).value = value;
  }
  dialog.querySelector(".form-error")?.replaceChildren();
  dialog.showModal();
  // With nothing to type, the form takes Enter. A button would also take a stray space.
  const first = all("textarea, .field input", dialog)[0] ?? dialog.querySelector("form");
  if (first) focus(first);
}

export function handleForms() {
  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    if ("get" in form.dataset) query(form);
    else send(form, event.submitter);
  });
  document.addEventListener("input", (event) => {
    const form = above(event.target, "form[data-get]");
    if (form instanceof HTMLFormElement) query(form);
  });
  document.addEventListener("click", (event) => {
    const opener = above(event.target, "[data-open]");
    if (opener) openDialog(opener);
    above(event.target, "[data-close]")?.closest("dialog")?.close();
  });
}

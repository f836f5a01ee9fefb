// The page's start.

import { followChanges } from "./changes.js";
import { handleComments } from "./comments.js";
import { all, one } from "./dom.js";
import { keepDrafts } from "./drafts.js";
import { handleForms } from "./forms.js";
import { handleKeys } from "./keys.js";
import { followLinks, load } from "./screen.js";
import { signIn } from "./server.js";

/** Follows the system until the owner has pressed the button. */
function handleTheme() {
  const button = one("#theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const other = () => {
    const theme = localStorage.getItem("clk-theme") ?? (system.matches ? "dark" : "light");
    return theme === "dark" ? "light" : "dark";
  };
  const show = () => {
    document.documentElement.dataset.theme = localStorage.getItem("clk-theme") ?? "";
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
  };
  button.addEventListener("click", () => {
    localStorage.setItem("clk-theme", other());
    show();
  });
  system.addEventListener("change", show);
  show();
}

function rememberKeysChoice() {
  const choice = /** @type {HTMLInputElement} */ (one("#use-keys"));
  choice.checked = localStorage.getItem("clk-keys") !== "false";
  choice.addEventListener("change", () => localStorage.setItem("clk-keys", String(choice.checked)));
}

/** The history's list scrolls by itself, so that the page stays where it is. */
function keepPickedEventInView() {
  let picked = "";
  document.addEventListener("screen", () => {
    const [row] = all(".event-list [aria-current]");
    const place = `${location.pathname} ${row?.getAttribute("href")}`;
    if (row && place !== picked) {
      const list = one(".event-list");
      list.scrollTop = row.offsetTop - (list.clientHeight - row.offsetHeight) / 2;
    }
    picked = place;
  });
}

handleTheme();
rememberKeysChoice();
keepPickedEventInView();
followLinks();
handleForms();
handleComments();
handleKeys();
keepDrafts();
// A new link that is pasted into this tab changes only the fragment.
addEventListener("hashchange", async () => (await signIn()) && load());
await signIn();
await load();
followChanges();

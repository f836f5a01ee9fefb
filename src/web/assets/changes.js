// Hearing of changes in the project, and finding the server again when it has been lost.

import { one } from "./dom.js";
import { load } from "./screen.js";
import { events, Failure } from "./server.js";

/** @typedef {{ live: { run: string, seq: number }[] }} Pulse */

/**
 * The least time between two loads of a screen, by what it follows.
 * @type {Record<string, number>}
 */
const PACE_MS = { moments: 100, everything: 400, events: 800 };
const RETRY_MS = 1000;

const notice = one("#connection");
let isLoading = false;
let isStale = false;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function following() {
  const screen = document.querySelector(".screen");
  const { follows = "everything", run } = screen instanceof HTMLElement ? screen.dataset : {};
  return { follows, run };
}

/**
 * The part of a pulse that the screen depends on.
 * @param {Pulse} pulse
 */
function whatMatters(pulse) {
  const { follows, run } = following();
  const live = pulse.live.filter((other) => follows === "everything" || other.run === run);
  return JSON.stringify({ ...pulse, live: follows === "moments" ? live : live.map((other) => [other.run, other.seq]) });
}

async function loadSoon() {
  isStale = true;
  if (isLoading) return;
  isLoading = true;
  while (isStale) {
    isStale = false;
    const began = performance.now();
    await load();
    // A screen that is slow to make is made less often.
    await sleep(Math.max(PACE_MS[following().follows] ?? 0, 2 * (performance.now() - began)));
  }
  isLoading = false;
}

/** @param {AbortSignal} signal */
async function listen(signal) {
  while (!signal.aborted) {
    let isRefused = false;
    try {
      /** @type {Pulse | undefined} */
      let last;
      for await (const pulse of events("/api/changes", signal)) {
        notice.textContent = "";
        if (!last) document.dispatchEvent(new Event("connected"));
        if (!last || whatMatters(pulse) !== whatMatters(last)) loadSoon();
        last = pulse;
      }
    } catch (error) {
      isRefused = Failure.of(error).status === 401;
    }
    if (signal.aborted) return;
    // A new server has a new token, which any tab that opens its link will share with this one.
    notice.textContent = isRefused ? "Open the new link" : "Reconnecting…";
    await sleep(RETRY_MS);
  }
}

/** A hidden tab does not listen, since a browser allows only a few connections to one server. */
export function followChanges() {
  let listening = new AbortController();
  const restart = () => {
    listening.abort();
    listening = new AbortController();
    if (!document.hidden) listen(listening.signal);
  };
  document.addEventListener("visibilitychange", restart);
  restart();
}

// Speaking to the server, with the token.

/** The browser keeps this for one port only, unlike a cookie. */
const TOKEN = "clk-token";

/** A request that was refused or has failed. Its status is 0 if there was no answer. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {string | null} hint
   */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint ?? "";
  }

  /** @param {unknown} error */
  static of(error) {
    if (error instanceof Failure) return error;
    return new Failure(0, "clk web does not answer", "if it has ended, run `clk web` again; the runs go on without it");
  }
}

/** Takes a token or a ticket out of the address. Returns whether there was one. */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [token, ticket] = [given.get("token"), given.get("ticket")];
  if (token === null && ticket === null) return false;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    const candidate = token ?? (await post("/session", ticket));
    // Any site can send the browser here with a wrong one, which must not push out the right one.
    await request("/api/project", { headers: { authorization: `Bearer ${candidate}` } });
    localStorage.setItem(TOKEN, candidate);
  } catch {
    // The screen's own request will say what is wrong.
  }
  return true;
}

/**
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} [options]
 */
export async function request(path, options = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, ...options.headers };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const { error, hint } = await response.json();
  throw new Failure(response.status, error, hint);
}

/**
 * @param {string} path
 * @param {unknown} body
 */
export async function post(path, body) {
  const headers = { "content-type": "application/json" };
  const response = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  return response.json();
}

/**
 * The data of each server-sent event. `EventSource` cannot send the token.
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function* events(path, signal) {
  const response = await request(path, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader?.read(); part?.value !== undefined; part = await reader?.read()) {
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
    }
  }
}

// What follows `/clk`, as the arguments of a clk command.

/** A job runs agents. A query answers at once, and so does an addition to the backlog. */
export type Request = { kind: "job" | "query" | "addition"; args: string[] } | { kind: "help" };

export const COMMANDS = [
  ["stop", "Stop the run"],
  ["resume", "Go on after a stop, a loop flag or a crash"],
  ["status", "Show how the run stands"],
  ["loop ralph", "Make N measured improvements"],
  ["loop autoresearch", "Run N experiments"],
  ["replay", "Explain the last run"],
  ["verify", "Run the last receipt's checks again"],
  ["backlog add", "Put what follows on the backlog"],
  ["backlog list", "Show the backlog's items"],
] as const;

/** An idea may begin with a command's name, so only a command's whole shape counts as one. */
const NAMED = /^(stop|resume|status|replay|verify)(\s+(?:last|\d[\d-]*(?:item\d+)?))?(\s+--.*)?$/is;
const LOOP = /^loop\s+(ralph|autoresearch)(?:\s+(\d+))?(\s.*)?$/is;

const BACKLOG = /^backlog(?:\s+list|\s+add\s+(.+))?$/is;

/** While a run is live, plain text is a word to its agents. */
export function parse(typed: string, live: boolean): Request {
  const text = typed.trim();
  if (/^(help|loop(\s+\d+)?|backlog\s+add)?$/i.test(text)) return { kind: "help" };

  const [, name, run = "", flags = ""] = NAMED.exec(text) ?? [];
  if (name) {
    const command = name.toLowerCase();
    return { kind: command === "resume" ? "job" : "query", args: [command, ...words(run + flags)] };
  }
  const backlog = BACKLOG.exec(text);
  if (backlog) {
    const item = backlog[1];
    if (!item) return { kind: "query", args: ["backlog", "list"] };
    return { kind: "addition", args: ["backlog", "add", ...(item.startsWith("--") ? words(item) : ["--", item])] };
  }
  const [, mode, count, rest = ""] = LOOP.exec(text) ?? [];
  if (mode) {
    const limit = count ? ["--max-iterations", count] : [];
    return { kind: "job", args: ["loop", "--new", "--mode", mode.toLowerCase(), ...limit, ...words(rest)] };
  }
  if (text.startsWith("--")) return { kind: "job", args: ["run", ...words(text)] };
  return live ? { kind: "query", args: ["say", "--", text] } : { kind: "job", args: ["run", "--", text] };
}

/** Split at spaces, except inside quotes. Nothing is expanded. */
function words(text: string): string[] {
  const quoted = /"([^"]*)"|'([^']*)'/g;
  if (/["']/.test(text.replace(quoted, ""))) throw new Error("a quote is not closed");
  return (text.match(/(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? []).map((word) => word.replace(quoted, "$1$2"));
}

// The clk binary as a child process.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import type { Event } from "./team.ts";

const binary = () => process.env.CLK_BIN || "clk";

/** When its standard input closes, clk gets SIGTERM. So it stops even if pi is killed outright. */
const TETHER = 'exec 3<&0; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

export interface Running {
  events: AsyncIterable<Event>;
  /** `report` is the closing summary, or the error. */
  ended: Promise<{ code: number; report: string }>;
  stop(): void;
}

/** What a short command prints. It throws with clk's own words, or with how to install it. */
export async function ask(cwd: string, args: string[]): Promise<string> {
  try {
    const { stdout, stderr } = await promisify(execFile)(binary(), args, { cwd, maxBuffer: 64 << 20 });
    return (stdout + stderr).trim();
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code !== "ENOENT") throw stderr ? new Error(stderr.trim()) : error;
    throw new Error(
      `${binary()} was not found. Install it with \`cargo install --locked --path .\` in a clone of clk, or set CLK_BIN.`,
    );
  }
}

/** `args` must include `--json`. */
export function start(cwd: string, args: string[], env: Record<string, string> = {}): Running {
  const options = { cwd, env: { ...process.env, ...env }, detached: true };
  const child = spawn("/bin/sh", ["-c", TETHER, "sh", binary(), ...args], options);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function* events() {
    for await (const line of lines) yield JSON.parse(line) as Event;
  }
  const ended = Promise.all([once(child, "close"), text(child.stderr)]);
  return {
    events: events(),
    ended: ended.then(([[code], report]) => ({ code: code ?? 130, report: report.trim() })),
    stop: () => child.stdin.destroy(),
  };
}

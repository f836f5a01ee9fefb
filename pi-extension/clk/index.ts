// `/clk` inside pi. The clk binary does the work; this starts it, lends it pi's model and shows its events.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import * as clk from "./binary.ts";
import * as bridge from "./bridge.ts";
import { COMMANDS, parse } from "./request.ts";
import { Team } from "./team.ts";

const NAME = "clk";

const HELP = [
  ["IDEA", "Build it; during a run, tell the agents"],
  ...COMMANDS.map(([name, does]) => [name.startsWith("loop") ? `${name} N` : name, does]),
].map(([name = "", does]) => `/clk ${name.padEnd(21)}${does}`);

export default function (pi: ExtensionAPI) {
  let job: { stop: AbortController; done: Promise<void> } | undefined;

  /** Into the transcript, where pi's own agent can read it too. */
  function report(ctx: ExtensionContext, text: string) {
    const words = text
      .replace(/`clk (resume|status|stop|replay)\b/g, "`/clk $1")
      .replaceAll('`clk say "..."`', "`/clk TEXT`")
      .replace(`set ${bridge.TOKEN_VARIABLE} to a valid key`, "sign in again with /login");
    pi.sendMessage({ customType: NAME, content: `\`\`\`\`text\n${words}\n\`\`\`\``, display: true });
    // pi's print mode shows no such message.
    if (ctx.mode === "print") console.error(words);
  }

  function fail(ctx: ExtensionContext, error: unknown) {
    report(ctx, error instanceof Error ? error.message : String(error));
    if (!ctx.hasUI) process.exitCode = 1;
  }

  async function follow(ctx: ExtensionContext, running: clk.Running) {
    const team = new Team();
    for await (const event of running.events) {
      // A resumed run prints only what is new.
      if (event.seq > team.seq + 1) {
        for await (const earlier of clk.start(ctx.cwd, ["replay", "--json"]).events) team.apply(earlier);
      }
      const known = team.alert;
      team.apply(event);
      if (team.alert && team.alert !== known) ctx.ui.notify(`${team.alert}\nAnswer with /clk TEXT.`, "warning");
      ctx.ui.setStatus(NAME, team.status());
      ctx.ui.setWidget(NAME, team.widget());
    }
  }

  async function work(ctx: ExtensionContext, args: string[], stop: AbortSignal) {
    const { model, modelRegistry: registry, cwd } = ctx;
    await clk.ask(cwd, ["--version"]);
    if (!model) throw new Error("pi has no model selected. Choose one with /model.");
    const lent = await bridge.open({
      model,
      registry,
      onUsage: (usage) => pi.appendUsage({ kind: NAME, provider: model.provider, model: model.id, usage }),
    });
    const running = clk.start(cwd, args.toSpliced(1, 0, "--json", ...lent.args), lent.env);
    stop.addEventListener("abort", running.stop);
    try {
      if (stop.aborted) running.stop();
      await follow(ctx, running);
      const { code, report: summary } = await running.ended;
      report(ctx, summary || "Stopped before the run began.");
      if (!ctx.hasUI) process.exitCode = code;
    } finally {
      running.stop();
      lent.close();
      ctx.ui.setStatus(NAME, undefined);
      ctx.ui.setWidget(NAME, undefined);
    }
  }

  async function obey(text: string, ctx: ExtensionContext) {
    const request = parse(text, job !== undefined);
    if (request.kind === "help") return report(ctx, HELP.join("\n"));
    if (job && request.args.join() === "stop") return stop();
    if (request.kind === "query") return report(ctx, await clk.ask(ctx.cwd, request.args));
    if (request.kind === "addition") {
      await clk.ask(ctx.cwd, request.args);
      return report(ctx, await clk.ask(ctx.cwd, ["backlog", "list"]));
    }
    if (job) throw new Error("A run is live. `/clk stop` ends it.");

    const controller = new AbortController();
    const done = work(ctx, request.args, controller.signal).catch((error: unknown) => fail(ctx, error));
    job = { stop: controller, done: done.finally(() => (job = undefined)) };
    // With no screen, pi exits when the command returns.
    if (!ctx.hasUI) await job.done;
  }

  async function stop() {
    job?.stop.abort();
    await job?.done;
  }

  pi.registerCommand(NAME, {
    description: "Have a team of agents build, check and commit an idea",
    getArgumentCompletions: (typed) => {
      const fitting = COMMANDS.filter(([name]) => name.startsWith(typed) && name !== typed);
      return fitting.length ? fitting.map(([name, description]) => ({ value: name, label: name, description })) : null;
    },
    handler: (text, ctx) => obey(text, ctx).catch((error: unknown) => fail(ctx, error)),
  });
  pi.on("session_shutdown", stop);
}

// A fold over `clk --json`, into pi's status line and widget.

import { stripVTControlCharacters } from "node:util";

interface Role {
  name: string;
  role: string;
}

interface Task {
  stage: string;
  attempt: number;
}

interface Outcome {
  replied?: { usage: { input_tokens: number; output_tokens: number; cost: number | null } };
  reverted?: object;
  committed?: { commits: { work_of: string; changes: { path: string }[] }[] };
}

/** The kinds that are shown. Others pass through unseen. */
export type Event = { seq: number } & (
  | { kind: "run_started"; data: { roster: Role[] } }
  | { kind: "role_cast"; data: { role: Role } }
  | { kind: "task_started"; data: { task: Task; agent: string | null; objective: string } }
  | { kind: "task_ended"; data: { task: Task; ending: { accepted?: string; failed?: [string, string] } } }
  | { kind: "completed"; agent?: string; data: { id: { task: Task }; outcome: Outcome } }
  | { kind: "posted"; data: { author: string; draft: { to: string | null; body: string } } }
  | { kind: "judged"; data: { trip?: { evidence: string } } }
  | { kind: "requirement_added" | "requirement_withdrawn"; data: { id: string } }
  | { kind: "assessed"; data: { requirements: { id: string; status: string }[] } }
  | { kind: "found_unmet"; data: { requirement: string } }
  | { kind: "owner_said" | "resumed" }
);

/** In the order in which they are worth a row. */
const GLYPHS = { working: "●", failed: "✗", done: "✓", idle: "○" };
/** pi cuts a widget off after ten lines. */
const ROWS = 9;

interface Agent {
  name: string;
  activity: keyof typeof GLYPHS;
  tokens: number;
  line: string;
}

export class Team {
  seq = 0;
  /** A loop flag or a question, until the owner has spoken. */
  alert: string | undefined;
  private agents = new Map<string, Agent>();
  private byStage = new Map<string, Agent>();
  /** Those that stand. */
  private commits: { task: string; paths: string[] }[] = [];
  private microdollars = 0;
  /** Each requirement's status, by its id. */
  private requirements = new Map<string, string>();

  apply(event: Event) {
    if (event.seq <= this.seq) return;
    this.seq = event.seq;
    switch (event.kind) {
      case "run_started":
        for (const { name, role } of event.data.roster) this.agent(name, role);
        break;
      case "role_cast":
        this.agent(event.data.role.name, event.data.role.role);
        break;
      case "task_started": {
        const { task, agent, objective } = event.data;
        if (!agent) break;
        const line = `${task.stage}: ${objective}`;
        this.byStage.set(task.stage, Object.assign(this.agent(agent), { activity: "working", line }));
        break;
      }
      case "task_ended": {
        const { task, ending } = event.data;
        const agent = this.byStage.get(task.stage);
        this.byStage.delete(task.stage);
        if (!agent || [...this.byStage.values()].includes(agent)) break;
        agent.activity = ending.failed ? "failed" : "done";
        agent.line = `${task.stage}: ${ending.failed?.[1] ?? ending.accepted}`;
        break;
      }
      case "completed":
        this.count(event.data.id.task, event.data.outcome, event.agent);
        break;
      case "posted":
        if (event.data.draft.to === "owner") this.alert = plain(`${event.data.author} asks: ${event.data.draft.body}`);
        break;
      case "judged":
        if (event.data.trip) this.alert = plain(`Loop detected: ${event.data.trip.evidence}`);
        break;
      case "requirement_added":
        this.requirements.set(event.data.id, "unproven");
        break;
      case "requirement_withdrawn":
        this.requirements.delete(event.data.id);
        break;
      case "assessed":
        for (const { id, status } of event.data.requirements) {
          // An assessment comes before qa's word.
          if (this.requirements.has(id)) this.requirements.set(id, status === "judged" ? "left to qa" : status);
        }
        break;
      case "found_unmet":
        if (this.requirements.get(event.data.requirement) !== "proven") {
          this.requirements.set(event.data.requirement, "unmet");
        }
        break;
      case "owner_said":
      case "resumed":
        this.alert = undefined;
    }
  }

  status(): string {
    const agents = [...this.agents.values()];
    const working = agents.filter(({ activity }) => activity === "working").length;
    return [
      `clk ${[...this.tally(), `${working}/${agents.length} working`].join(" · ")}`,
      `${agents.reduce((sum, { tokens }) => sum + tokens, 0).toLocaleString("en")} tokens`,
      this.microdollars ? `$${(this.microdollars / 1e6).toFixed(3)}` : "cost unknown",
      counted(new Set(this.commits.flatMap(({ paths }) => paths)).size, "file"),
      counted(this.commits.length, "commit"),
    ].join(" · ");
  }

  widget(): string[] {
    const rank = ({ activity }: Agent) => Object.keys(GLYPHS).indexOf(activity);
    const agents = [...this.agents.values()];
    const shown = agents.length > ROWS ? agents.sort((a, b) => rank(a) - rank(b)).slice(0, ROWS - 1) : agents;
    const rows = shown.map(({ name, activity, tokens, line }) =>
      plain(
        `${GLYPHS[activity]} ${name.padEnd(12)} ${(tokens ? tokens.toLocaleString("en") : "").padStart(8)}  ${line}`,
      ),
    );
    if (shown.length < agents.length) rows.push(`  and ${agents.length - shown.length} more`);
    return this.alert ? [`! ${this.alert}`, ...rows] : rows;
  }

  /** Such as "3 requirements: 2 proven, 1 unmet". Nothing for a run without any. */
  private tally(): string[] {
    if (!this.requirements.size) return [];
    const counts = new Map<string, number>();
    for (const status of this.requirements.values()) counts.set(status, (counts.get(status) ?? 0) + 1);
    const parts = [...counts].map(([status, number]) => `${number} ${status}`);
    return [`${counted(this.requirements.size, "requirement")}: ${parts.join(", ")}`];
  }

  private agent(name: string, role = ""): Agent {
    const agent = this.agents.get(name) ?? { name, activity: "idle", tokens: 0, line: role };
    this.agents.set(name, agent);
    return agent;
  }

  private count({ stage, attempt }: Task, { replied, committed, reverted }: Outcome, agent: string | undefined) {
    const task = `${stage}#${attempt}`;
    if (reverted) this.commits = this.commits.filter((commit) => commit.task !== task);
    if (replied && agent) {
      this.agent(agent).tokens += replied.usage.input_tokens + replied.usage.output_tokens;
      this.microdollars += replied.usage.cost ?? 0;
    }
    for (const { changes } of committed?.commits.filter(({ work_of }) => work_of === "run") ?? []) {
      this.commits.push({ task, paths: changes.map(({ path }) => path) });
    }
  }
}

function counted(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** One line of a model's words, which cannot control the terminal. */
function plain(text: string): string {
  const characters = [...stripVTControlCharacters(text.slice(0, 1000)).replace(/[\p{Cc}\p{Bidi_Control}]+/gu, " ")];
  return characters.length > 100 ? `${characters.slice(0, 99).join("")}…` : characters.join("");
}

// Lends clk the model selected in pi, as an OpenAI-compatible endpoint on loopback. pi's keys never leave pi.

import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Api, AssistantMessage, Context, Message, Model, Usage } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

const PROVIDER = "in_pi";
export const TOKEN_VARIABLE = "CLK_IN_PI_API_KEY";

const NO_USAGE: Usage = {
  input: 0,
  output: 0,
  cacheRead: 0,
  cacheWrite: 0,
  totalTokens: 0,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 },
};

interface Chat {
  messages: { role: "system" | "user" | "assistant"; content: string }[];
  max_tokens: number;
}

export interface Lender {
  model: Model<Api>;
  registry: ExtensionContext["modelRegistry"];
  onUsage(usage: Usage): void;
}

export interface Bridge {
  /** What makes clk use it. The token is in `env`, since arguments are public. */
  args: string[];
  env: Record<string, string>;
  close(): void;
}

export async function open(lender: Lender): Promise<Bridge> {
  const token = randomBytes(24).toString("hex");
  const expected = Buffer.from(`Bearer ${token}`);
  const server = createServer((request, response) => {
    const given = Buffer.from(request.headers.authorization ?? "");
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return response.writeHead(401).end();
    response.writeHead(200, { "content-type": "text/event-stream" });
    return relay(lender, request, response)
      .catch((error: unknown) => send(response, failure(String(error))))
      .finally(() => response.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const { model } = lender;
  const { input, output, cacheRead } = model.cost;
  const settings = {
    type: "openai",
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    context_tokens: model.contextWindow,
    max_output_tokens: Math.min(model.maxTokens, Math.floor(model.contextWindow / 4)),
    // pi writes an unknown price as zero, and to clk unknown is not free.
    ...(input + output > 0 && {
      pricing: JSON.stringify({
        input_per_1k: input / 1000,
        output_per_1k: output / 1000,
        cached_input_per_1k: cacheRead / 1000,
      }),
    }),
  };
  return {
    args: [
      `--provider=${PROVIDER}`,
      `--model=${model.provider}/${model.id}`,
      ...Object.entries(settings).map(([key, value]) => `--set=providers.${PROVIDER}.${key}=${value}`),
    ],
    env: { [TOKEN_VARIABLE]: token },
    close: () => server.close().closeAllConnections(),
  };
}

async function relay({ model, registry, onUsage }: Lender, request: IncomingMessage, response: ServerResponse) {
  const cancelled = new AbortController();
  response.on("close", () => cancelled.abort());
  const chat = (await json(request)) as Chat;
  // clk budgets each attempt, so the retries must be its own.
  const options = { maxTokens: chat.max_tokens, maxRetries: 0, signal: cancelled.signal };
  const stream = registry.streamSimple(model, context(chat, model), options);
  for await (const event of stream) {
    // Reasoning goes as empty text, which shows that the model is alive.
    send(response, { choices: [{ delta: { content: event.type === "text_delta" ? event.delta : "" } }] });
  }
  const reply = await stream.result();
  if (reply.usage.totalTokens > 0) onUsage(reply.usage);
  send(response, ending(reply));
}

function context(chat: Chat, { api, provider, id }: Model<Api>): Context {
  const timestamp = Date.now();
  const earlier = { api, provider, model: id, usage: NO_USAGE, stopReason: "stop", timestamp } as const;
  const system = chat.messages.filter(({ role }) => role === "system");
  const messages = chat.messages.flatMap(({ role, content }): Message[] => {
    if (role === "assistant") return [{ ...earlier, role, content: [{ type: "text", text: content }] }];
    return role === "user" ? [{ role, content, timestamp }] : [];
  });
  return { systemPrompt: system.map(({ content }) => content).join("\n\n"), messages };
}

function ending({ stopReason, errorMessage, usage }: AssistantMessage): object {
  if (stopReason !== "stop" && stopReason !== "length") return failure(errorMessage ?? `it ended with ${stopReason}`);
  return {
    choices: [{ finish_reason: stopReason }],
    usage: {
      prompt_tokens: usage.input + usage.cacheRead + usage.cacheWrite,
      prompt_tokens_details: { cached_tokens: usage.cacheRead },
      completion_tokens: usage.output,
      cost: usage.cost.total || undefined,
    },
  };
}

/** clk decides on a retry by the status, which pi gives only at the start of its message. */
function failure(message: string): object {
  return { error: { message, code: Number(/^\D{0,40}\b([45]\d\d)\b/.exec(message)?.[1]) || undefined } };
}

function send(response: ServerResponse, chunk: object) {
  response.write(`data: ${JSON.stringify(chunk)}\n\n`);
}

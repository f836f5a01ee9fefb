// A pi extension that registers the tools of a clk run, which it reaches by MCP on a socket.
import { connect } from "node:net";

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default async function (pi) {
  const socket = connect(process.env.TOOLS_OF_CLK ?? "");
  /** @type {Map<number, (answer: { result?: any, error?: { message: string } }) => void>} */
  const waiting = new Map();
  // Not readline, which also ends a line at U+2028.
  let unfinished = "";
  socket.setEncoding("utf8").on("data", (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    for (const answer of lines.map((line) => JSON.parse(line))) waiting.get(answer.id)?.(answer);
  });
  /** @param {object} message */
  const send = (message) => socket.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let lastId = 0;
  /** @type {(method: string, params: object) => Promise<any>} */
  const ask = (method, params) =>
    new Promise((resolve, reject) => {
      const id = ++lastId;
      waiting.set(id, ({ result, error }) => {
        waiting.delete(id);
        // An idle socket must not keep pi from exiting.
        if (waiting.size === 0) socket.unref();
        if (error) reject(new Error(error.message));
        else resolve(result);
      });
      socket.ref();
      send({ id, method, params });
    });

  await ask("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "pi", version: "1" } });
  send({ method: "notifications/initialized" });
  const { tools } = await ask("tools/list", {});
  for (const { name, description, inputSchema } of tools) {
    pi.registerTool({
      name,
      label: name,
      description,
      promptSnippet: description,
      parameters: inputSchema,
      async execute(_id, args) {
        const { content, isError } = await ask("tools/call", { name, arguments: args });
        if (isError) throw new Error(content[0].text);
        return { content, details: {} };
      },
    });
  }
}

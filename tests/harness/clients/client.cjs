// Drives `kinflow mcp` with the official TypeScript client: client.cjs COMMAND...

const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const script = "async def main():\n    phase('look')\n    return await agent(args)\n";

async function main([command, ...args]) {
  const questions = [];
  const progress = [];
  const actions = ["decline", "accept", "accept"];
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, async (request) => {
    questions.push(request.params.message);
    return { action: actions.shift(), content: { approve: true } };
  });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));

  async function call(name, args, stop) {
    const onprogress = ({ message }) => {
      progress.push(message);
      if (message.includes("1 running")) stop?.abort();
    };
    const result = await client.callTool({ name, arguments: args }, undefined, { onprogress, signal: stop?.signal });
    return result.content[0].text;
  }

  const report = {
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    prompt: (await client.getPrompt({ name: "critique", arguments: { args: "src" } })).messages[0].content.text,
    declined: await call("workflow", { script, args: "one" }),
    accepted: await call("workflow", { script, args: "two" }),
    task: await call("task", { prompt: "three", subagent_type: "general" }),
  };
  await call("workflow", { script, args: "hold" }, new AbortController()).catch(() => {});
  report.cancelled = await call("workflow_wait", { run_id: "last" });
  await client.close();
  console.log(JSON.stringify({ ...report, questions, progress }));
}

main(process.argv.slice(2));

// A Vercel AI SDK agent that delegates to brood. It needs OPENAI_API_KEY.
// Usage: node ai-sdk.ts MODEL TASK
import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, tool, type JSONSchema7, type ToolSet } from "ai";
import { Brood } from "brood-client";

const [model = "", prompt = ""] = process.argv.slice(2);
const brood = await Brood.launch();
const session = await brood.open({ model: `openai/${model}` });

const tools: ToolSet = {};
for (const { name, description, inputSchema } of await session.agentTools()) {
  tools[name] = tool({
    description,
    inputSchema: jsonSchema(inputSchema as JSONSchema7),
    execute: (input, { abortSignal }) =>
      session.callAgentToolAsText(name, input, { signal: abortSignal }),
  });
}

const { text } = await generateText({ model: openai(model), tools, prompt, stopWhen: stepCountIs(20) });
console.log(text);
await brood.close();

// A host whose own model delegates. Both models are scripted, so it needs no key.
import { Brood, type api } from "brood-client";

const settings = {
  discover: false,
  // A real provider is { api: "anthropic", apiKey: "…" }.
  providers: { demo: { api: "scripted", turns: [{ text: "No bugs in: {{prompt}}" }] } },
  model: "demo/small",
  roles: { reviewer: { description: "Reviews a change.", prompt: "Find bugs.", readOnly: true } },
};

/** Stands in for the host's model, which reads the tools and calls one. */
function askModel(tools: api.ToolDefinition[]) {
  const agent = tools.find((tool) => tool.description.includes("Reviews a change."));
  if (!agent) throw new Error("no tool offers the reviewer");
  return {
    name: agent.name,
    input: { subagent_type: "reviewer", description: "Review", prompt: "the parser" },
  };
}

await using brood = await Brood.launch();
const session = await brood.open({ settings });
const { name, input } = askModel(await session.agentTools());
const output = await session.callAgentTool(name, input, { signal: AbortSignal.timeout(60_000) });
console.log(output.content);

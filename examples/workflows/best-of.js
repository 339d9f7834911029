export const meta = {
  name: "best-of",
  description:
    "Has several agents try one task, each in its own worktree, and a judge pick the best. args: the task, or {task, n, apply}",
  phases: [{ title: "Try" }, { title: "Judge" }],
};

const MAX_PATCH_CHARACTERS = 40_000;

/** @type {{ task?: string, n?: number, apply?: boolean }} */
const given = typeof args === "string" ? { task: args } : (args ?? {});
const { task, n = 3 } = given;
if (!task || !Number.isInteger(n) || n < 1) {
  throw new Error(`best-of needs a task, as in --args '{"task": "Fix the test", "n": 3}'`);
}

phase("Try");
const labels = Array.from({ length: n }, (_, index) => `attempt ${index + 1}`);
const tried = await pipeline(
  labels,
  (label) => agent(`${task}\n\nTest your work, and say how.`, { label, isolation: "worktree" }),
  async (report, label) => ({ label, report, ...(await diff(label)) }),
);
const attempts = tried.filter((attempt) => attempt?.files.length > 0);
if (attempts.length === 0) throw new Error("no attempt changed any file");

phase("Judge");
const shown = attempts.map(({ label, report, patch }) => {
  const cut = patch.length > MAX_PATCH_CHARACTERS ? "\n[The rest of the patch is cut.]" : "";
  return `# ${label}\n\n${report}\n\n${patch.slice(0, MAX_PATCH_CHARACTERS)}${cut}`;
});
const verdict = await agent(
  `Pick the best attempt at the task below. Go by the patches, which are not applied to your files,
and not by what their authors claim. Correctness comes first, and then simplicity.

# The task

${task}

${shown.join("\n\n")}`,
  {
    label: "judge",
    agentType: "explore",
    schema: {
      type: "object",
      properties: {
        winner: { type: "string", enum: attempts.map(({ label }) => label) },
        reason: { type: "string" },
      },
      required: ["winner", "reason"],
    },
  },
);

const winner = attempts.find(({ label }) => label === verdict?.winner);
// @ts-expect-error A workflow is the body of a function.
return {
  winner: winner?.runId ?? null,
  reason: verdict?.reason ?? null,
  applied: winner && given.apply ? (await apply(winner.label)).outcome : null,
  attempts: attempts.map(({ label, runId, files }) => ({ label, runId, files })),
};

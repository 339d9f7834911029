export const meta = {
  name: "review",
  description:
    "Reviews code from several angles, and has each finding checked by an agent that did not make it. args: what to review, or {target, angles}",
  phases: [{ title: "Find" }, { title: "Verify" }],
};

/** @typedef {{ file: string, line?: number, title: string, detail: string }} Finding */

/** @type {{ target?: string, angles?: string[] }} */
const given = typeof args === "string" ? { target: args } : (args ?? {});
const {
  target = "the uncommitted changes, or the last commit if there are none",
  angles = ["wrong results and edge cases", "security", "error handling and concurrency"],
} = given;

const FINDINGS = {
  type: "object",
  properties: {
    findings: {
      type: "array",
      maxItems: 10,
      items: {
        type: "object",
        properties: {
          file: { type: "string" },
          line: { type: "integer" },
          title: { type: "string" },
          detail: { type: "string", description: "What goes wrong, and for which input" },
        },
        required: ["file", "title", "detail"],
      },
    },
  },
  required: ["findings"],
};

const VERDICT = {
  type: "object",
  properties: { isReal: { type: "boolean" }, evidence: { type: "string" } },
  required: ["isReal", "evidence"],
};

phase("Find");
const reports = await parallel(
  angles.map((angle) => () => {
    const prompt = `Review ${target}. Look only for faults in this area: ${angle}.
Read the code around each suspect line. Report faults that a user would meet, and no matters of style.
Finding none is a good answer.`;
    return agent(prompt, { label: angle, agentType: "explore", schema: FINDINGS });
  }),
);

/** @type {Finding[]} */
const found = reports.flatMap((report) => report?.findings ?? []);
const distinct = new Map(found.map((it) => [`${it.file}:${it.line}:${it.title.toLowerCase()}`, it]));

phase("Verify");
const findings = [...distinct.values()];
const verdicts = await parallel(
  findings.map((finding) => () => {
    const prompt = `A reviewer of ${target} claims the fault below. Try to refute it: read the code, and
run it if you can. Call it real only if you have seen evidence.

${JSON.stringify(finding, null, 1)}`;
    return agent(prompt, { label: finding.title, agentType: "verify", schema: VERDICT });
  }),
);

/** @param {boolean | undefined} isReal */
const judged = (isReal) =>
  findings.flatMap((finding, index) => {
    const verdict = verdicts[index];
    return verdict?.isReal === isReal ? [{ ...finding, evidence: verdict?.evidence }] : [];
  });

// @ts-expect-error A workflow is the body of a function.
return { confirmed: judged(true), refuted: judged(false), unverified: judged(undefined) };

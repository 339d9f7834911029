// What a workflow's script can use. `brood workflow types` prints this file.
// In a script: /// <reference path="workflow.d.ts" />

/** The script's first statement is `export const meta = {…}`, with literals only. */
interface WorkflowMeta {
  name: string;
  description: string;
  whenToUse?: string;
  phases?: { title: string; detail?: string }[];
}

/** JSON whose shape only the script knows. */
type Untyped = ReturnType<typeof JSON.parse>;

interface AgentOptions {
  /** Its name in the progress, and for `resume`, `base`, `diff` and `apply`. */
  label?: string;
  /** In place of the last `phase()`. */
  phase?: string;
  /** A JSON Schema with `type: "object"`. The answer is then an object that fits it. */
  schema?: object;
  /** A role. */
  agentType?: string;
  /** A wish, which a role's own model and a person's pick outrank. */
  model?: string;
  effort?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /** Gives it a git worktree and a branch of its own. */
  isolation?: "worktree";
  disallowedTools?: string[];
  /** Starts it in a worktree of the work of the agent with this label, or of this commit. */
  base?: string;
  /** Continues the agent with this label, which keeps its role, model and worktree. */
  resume?: string;
}

/**
 * Runs an agent, and gives its answer, or null if it failed or was stopped.
 * It throws if the call itself is wrong, or if the agent's answer never fits its schema.
 */
declare function agent(
  prompt: string,
  options?: AgentOptions & { schema?: undefined },
): Promise<string | null>;
declare function agent(prompt: string, options: AgentOptions): Promise<Untyped>;

/** Why the last agent with this label gave no answer, or null if it gave one. */
declare function agentError(label: string): string | null;

/** Runs them all at once, and gives their results in order. One that throws leaves null. */
declare function parallel<T>(tasks: (() => T)[]): Promise<(Awaited<T> | null)[]>;

/** Takes each item through the stages at its own pace. A null or a throw ends that item. */
declare function pipeline<Item>(
  items: Item[],
  ...stages: ((previous: Untyped, item: Item, index: number) => unknown)[]
): Promise<Untyped[]>;

/** Runs a saved workflow or a file as a part of this one. It cannot run a third. */
declare function workflow(which: string | { scriptPath: string }, args?: unknown): Promise<Untyped>;

/**
 * Asks a person, once: a resume remembers the answer. If nobody answers, it gives `fallback`.
 * Without one, the workflow stops, and its resume asks again.
 */
declare function ask(
  question: string,
  options?: string[] | { choices?: string[]; fallback?: string },
): Promise<string>;

/** The work in the worktree of the agent with this label. */
declare function diff(label: string): Promise<{ runId: string; files: string[]; patch: string }>;

/** Merges that work into the workflow's own files, uncommitted: all of it, or none. */
declare function apply(
  label: string,
): Promise<{ outcome: "applied" | "conflict" | "protected"; files: string[] }>;

/** Puts the agents that follow under this title in the progress. */
declare function phase(title: string): void;

declare function log(...values: unknown[]): void;

/** From `--args`, or undefined. */
declare const args: Untyped;

/** In output tokens. `total` is from `--budget`, or null. */
declare const budget: { readonly total: number | null; spent(): number; remaining(): number };

declare function setTimeout(callback: () => void, milliseconds?: number): number;
declare function clearTimeout(id: number): void;

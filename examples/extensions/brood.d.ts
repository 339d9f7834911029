/** What an extension's default export is given. See docs/extensions.md. */
export interface Brood {
  /** May be called at any time. The model sees the tool from its next turn on. */
  registerTool<Args = Record<string, unknown>>(tool: Tool<Args>): void;
  on<Name extends keyof Hooks>(hook: Name, handler: Hooks[Name]): void;
}

export interface Tool<Args = Record<string, unknown>> {
  /** A letter, then letters, digits, `_` and `-`, up to 64 in all. */
  name: string;
  description: string;
  /** A JSON Schema of type `object`. Arguments are checked against it, and null ones left out. */
  parameters?: object;
  /** The model gets a string as it is, any other value as JSON, and a throw as an error. */
  run(args: Args, ctx: Context): unknown;
}

export interface Hooks {
  /** Before the first turn, and again on each resume. A throw fails the run. */
  start(ctx: Context): unknown;
  /** After every `start`. A throw fails the run. */
  discover(ctx: Context): Optional<{ skills?: Skill[] }>;
  /** Before a call is authorized. A throw blocks it. */
  toolCall(call: Call, ctx: Context): Optional<{ block?: string; args?: Call["args"] }>;
  /** Before the caller sees a result. A throw withholds it. */
  toolResult(result: Result, ctx: Context): Optional<{ text?: string; isError?: boolean }>;
}

export interface Context {
  /** The run's tools. Each gives its output as text, and rejects if it fails or is refused. */
  tools: Record<string, (args?: object) => Promise<string>>;
  /** The tools that have any of these words, best first. With no words, all of them. */
  searchTools(words?: string): Promise<{ name: string; description: string; parameters: object }[]>;
  /** Gives null if the person declines, or if nobody answers. */
  ask(question: string, choices?: string[]): Promise<string | null>;
}

export interface Call {
  tool: string;
  args: Record<string, unknown>;
}

export interface Result extends Call {
  text: string;
  isError: boolean;
}

/** A file that the run may already read, or the instructions themselves. */
export type Skill = { name: string; description: string } & ({ path: string } | { text: string });

type Optional<T> = T | undefined | Promise<T | undefined>;

declare global {
  /** Each line becomes a notice of the run. */
  const console: Record<"log" | "info" | "warn" | "error" | "debug", (...values: unknown[]) => void>;
}

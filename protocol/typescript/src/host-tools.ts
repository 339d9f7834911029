import type { HostCall, HostCallId, RunId, SessionId, ToolDefinition, ToolOutput } from "./api.js";
import type { Connection } from "./connection.js";
import { messageOf } from "./error.js";

export interface HostToolContext {
  runId: RunId;
  /** Aborts when the run stops, or brood is gone. */
  signal: AbortSignal;
}

/** A tool that the host carries out. A role selects it as `host:NAME`. */
export interface HostTool extends ToolDefinition {
  /** `input` fits `inputSchema`, so declare it as that type. The model is told of what this throws. */
  execute(
    input: Record<string, unknown>,
    context: HostToolContext,
  ): string | ToolOutput | Promise<string | ToolOutput>;
}

const said = (text: string, isError: boolean): ToolOutput => ({ content: [{ text }], isError });

/** The host's tools in each session of one connection, and the calls that are under way. */
export class HostTools {
  readonly #tools = new Map<SessionId, Map<string, HostTool>>();
  readonly #running = new Map<HostCallId, AbortController>();

  constructor(private readonly connection: Connection) {
    void connection.closed.then((error) => this.#running.forEach((call) => call.abort(error)));
  }

  async register(sessionId: SessionId, tools: HostTool[]): Promise<void> {
    const definitions = tools.map(({ name, description, inputSchema, readOnly }) => ({
      name,
      description,
      inputSchema,
      readOnly,
    }));
    await this.connection.call("host/register", { sessionId, tools: definitions });
    // Runs that have started keep the tools that these replace.
    const earlier = this.#tools.get(sessionId) ?? [];
    this.#tools.set(
      sessionId,
      new Map([...earlier, ...tools.map((tool) => [tool.name, tool] as const)]),
    );
  }

  forget(sessionId: SessionId): void {
    this.#tools.delete(sessionId);
  }

  cancel(callId: HostCallId): void {
    this.#running.get(callId)?.abort();
  }

  async carryOut({
    sessionId,
    callId,
    runId,
    tool: name,
    arguments: input,
  }: HostCall): Promise<void> {
    const answer = (output: ToolOutput) =>
      this.connection.call("host/answer", { sessionId, callId, output });
    const controller = new AbortController();
    this.#running.set(callId, controller);
    try {
      const tool = this.#tools.get(sessionId)?.get(name);
      if (!tool) throw new Error(`The host has no tool named ${name}.`);
      const output = await tool.execute(input as Record<string, unknown>, {
        runId,
        signal: controller.signal,
      });
      await answer(typeof output === "string" ? said(output, false) : output);
    } catch (error) {
      // This fails only if the session is gone, and then nobody waits.
      await answer(said(messageOf(error), true)).catch(() => undefined);
    } finally {
      this.#running.delete(callId);
    }
  }
}

import { abortable, type Abortable } from "./abort.js";
import type * as api from "./api.js";
import type { Brood } from "./brood.js";
import type { EventOptions } from "./events.js";
import type { HostTool, HostTools } from "./host-tools.js";

export type SpawnOptions = Omit<api.RunSpawn, "sessionId"> & Abortable;
export type WorkflowOptions = Omit<api.WorkflowStart, "sessionId"> & Abortable;
export type ResumeOptions = Omit<api.RunResume, "sessionId"> & Abortable;

/**
 * One parent outside brood, such as a conversation.
 *
 * An abort cancels the run that a method starts or waits for. The method then rejects with the
 * signal's reason, once the run's processes are gone.
 */
export class Session implements AsyncDisposable {
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(
    private readonly brood: Brood,
    readonly id: api.SessionId,
    private readonly hostTools: HostTools,
    private readonly release: () => void,
  ) {}

  /** Delegates a task, and gives its result. A run that fails is a result too: see its `status`. */
  async run(options: SpawnOptions): Promise<api.Run> {
    return (await this.spawn(options)).wait(options);
  }

  /** Delegates a task, and does not wait for it. */
  async spawn({ signal, ...params }: SpawnOptions): Promise<Run> {
    signal?.throwIfAborted();
    const starting = this.brood.call("run/spawn", { ...params, sessionId: this.id });
    return new Run(this.brood, (await this.#started(starting, signal)).runId);
  }

  /** Starts a workflow from a `script`, a saved `name` or a `batch`, and does not wait for it. */
  async workflow({ signal, ...params }: WorkflowOptions): Promise<Run> {
    signal?.throwIfAborted();
    const starting = this.brood.call("workflow/start", { ...params, sessionId: this.id });
    return new Run(this.brood, (await this.#started(starting, signal)).runId);
  }

  /** Goes on with a run that has ended, and does not wait for it. */
  async resume({ signal, ...params }: ResumeOptions): Promise<Run> {
    signal?.throwIfAborted();
    const starting = this.brood.call("run/resume", { ...params, sessionId: this.id });
    return new Run(this.brood, (await this.#started(starting, signal)).runId);
  }

  /** The `agent` tool and its companions, for the host's own model. */
  async agentTools(params: Omit<api.AgentTools, "sessionId"> = {}): Promise<api.ToolDefinition[]> {
    return (await this.brood.call("agent/tools", { ...params, sessionId: this.id })).tools;
  }

  /** Carries out the model's call to one of `agentTools`. `input` is an object, or its JSON text. */
  async callAgentTool(
    name: string,
    input: unknown,
    { signal }: Abortable = {},
  ): Promise<api.ToolOutput> {
    signal?.throwIfAborted();
    const call = (name: string, input: unknown) =>
      this.brood.call("agent/call", { sessionId: this.id, name, arguments: input });
    const calling = call(name, input);
    // The other tools only name a run, which is not theirs to cancel.
    const { runId, output } = await (name === "agent" || name === "workflow"
      ? this.#started(calling, signal)
      : abortable(calling, signal));
    if (output) return output;
    const ended = await abortable(call("agent_result", { run_id: runId }), signal, () =>
      this.#cancel(runId),
    );
    return ended.output as api.ToolOutput;
  }

  /** The same as one text, which frameworks such as the AI SDK take. It says if the call failed. */
  async callAgentToolAsText(name: string, input: unknown, options?: Abortable): Promise<string> {
    const { content, isError } = await this.callAgentTool(name, input, options);
    const text = content.flatMap((part) => ("text" in part ? [part.text] : [])).join("\n\n");
    return isError ? `Error: ${text}` : text;
  }

  /** Replaces the tools that the host carries out for this session's new runs. */
  register(tools: HostTool[]): Promise<void> {
    return this.hostTools.register(this.id, tools);
  }

  /** See {@link Brood.events}. */
  events(options?: EventOptions): Promise<AsyncGenerator<api.Event, void>> {
    return this.brood.events(this.id, options);
  }

  /** Cancels its runs, and resolves when they are gone. */
  close(): Promise<void> {
    this.#closed ??= this.brood.call("session/close", { sessionId: this.id }).then(this.release);
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** An abort may come before the run's id does, so the cancel waits for that. */
  #started<T extends { runId: api.RunId | null }>(
    starting: Promise<T>,
    signal: AbortSignal | undefined,
  ): Promise<T> {
    return abortable(starting, signal, async () => this.#cancel((await starting).runId));
  }

  async #cancel(runId: api.RunId | null): Promise<void> {
    if (runId) await this.brood.call("run/cancel", { runId });
  }
}

/** One subagent. */
export class Run {
  constructor(
    private readonly brood: Brood,
    readonly id: api.RunId,
  ) {}

  /** Gives its result. An abort cancels it. */
  wait({ signal }: Abortable = {}): Promise<api.Run> {
    return abortable(this.brood.call("run/wait", { runId: this.id }), signal, () => this.cancel());
  }

  /** Queues a message for its next turn. */
  async steer(message: string): Promise<void> {
    await this.brood.call("run/steer", { runId: this.id, message });
  }

  /** The work in its worktree, committed or not. */
  diff(): Promise<api.Patch> {
    return this.brood.call("run/diff", { runId: this.id });
  }

  /** Merges that work into its session's checkout. A conflict is an `outcome`, not an error. */
  apply(options: Omit<api.RunApply, "runId"> = {}): Promise<api.Applied> {
    return this.brood.call("run/apply", { ...options, runId: this.id });
  }

  /** Removes its checkout and branch. */
  discard(): Promise<api.Run> {
    return this.brood.call("run/discard", { runId: this.id });
  }

  /** Stops it and its descendants, and gives its result when their processes are gone. */
  cancel(): Promise<api.Run> {
    return this.brood.call("run/cancel", { runId: this.id });
  }
}

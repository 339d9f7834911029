import type { Socket } from "node:net";
import { resolve } from "node:path";
import * as api from "./api.js";
import { Connection } from "./connection.js";
import { Subscriptions, type EventOptions } from "./events.js";
import { HostTools } from "./host-tools.js";
import { Session } from "./session.js";
import { Sidecar, type LaunchOptions } from "./sidecar.js";
import { connect, type Notification } from "./wire.js";

/** A client of one supervisor. It keeps Node running until it is closed. */
export class Brood implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #subscriptions: Subscriptions;
  readonly #hostTools: HostTools;
  readonly #sidecar: Sidecar | undefined;
  #closing = false;

  /** Starts a supervisor, which stops with all its runs when this is closed or the host ends. */
  static async launch(options: LaunchOptions = {}): Promise<Brood> {
    const sidecar = new Sidecar(options);
    try {
      const path = await sidecar.listening(options.signal);
      return await new Brood(path, await connect(path), sidecar).#initialize();
    } catch (error) {
      await sidecar.terminate();
      throw error;
    }
  }

  /** Connects to a supervisor that is running, by its socket's path. */
  static async attach(socket: string): Promise<Brood> {
    return new Brood(socket, await connect(socket)).#initialize();
  }

  private constructor(
    /** The path that others can attach to. */
    readonly socket: string,
    stream: Socket,
    sidecar?: Sidecar,
  ) {
    const explainLoss = async () =>
      this.#closing
        ? "this client is closed"
        : ((await sidecar?.fate()) ?? `brood hung up on ${socket}`);
    this.#sidecar = sidecar;
    this.#connection = new Connection(stream, (it) => this.#notified(it), explainLoss);
    this.#subscriptions = new Subscriptions(socket, explainLoss);
    this.#hostTools = new HostTools(this.#connection);
  }

  /** Calls any method of the socket API. A refusal is a `BroodError`. */
  call<M extends keyof api.Methods>(
    method: M,
    params: api.Methods[M]["params"],
  ): Promise<api.Methods[M]["result"]> {
    return this.#connection.call(method, params);
  }

  /** Opens a session, by default in the host's working directory. */
  async open(params: Partial<api.SessionOpen> = {}): Promise<Session> {
    const { sessionId } = await this.call("session/open", {
      ...params,
      cwd: resolve(params.cwd ?? "."),
    });
    return new Session(this, sessionId, this.#hostTools, () => {
      this.#hostTools.forget(sessionId);
      this.#subscriptions.end(sessionId);
    });
  }

  /**
   * A session's stored events, and then each new one. A run that starts after this resolves is seen
   * with all its deltas. They end when this client is closed, or closes the session.
   */
  events(
    sessionId: api.SessionId,
    options: EventOptions = {},
  ): Promise<AsyncGenerator<api.Event, void>> {
    return this.#subscriptions.open(sessionId, options);
  }

  /** Answers an `approval/requested` event. */
  async decide(
    approvalId: api.ApprovalId,
    decision: api.Decision,
    more: Omit<api.ApprovalDecide, "approvalId" | "decision"> = {},
  ): Promise<void> {
    await this.call("approval/decide", { ...more, approvalId, decision });
  }

  /** Interrupts the runs of its sessions that are not detached, and stops a supervisor that it launched. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#connection.end();
    this.#subscriptions.end();
    await Promise.all([this.#connection.closed, this.#sidecar?.stop()]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #initialize(): Promise<this> {
    try {
      await this.call("initialize", { protocolVersion: api.PROTOCOL_VERSION });
      return this;
    } catch (error) {
      this.#connection.end();
      throw error;
    }
  }

  #notified({ method, params }: Notification): void {
    if (method === "host/call") void this.#hostTools.carryOut(params);
    if (method === "host/cancel") this.#hostTools.cancel(params.callId);
  }
}

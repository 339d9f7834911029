import type { Socket } from "node:net";
import { onAbort, type Abortable } from "./abort.js";
import type { Event, EventsSubscribe, SessionId } from "./api.js";
import { BroodError } from "./error.js";
import { connect, lines, parse, request, resultOf } from "./wire.js";

export type EventOptions = Omit<EventsSubscribe, "sessionId"> & Abortable;

/**
 * Each subscription has a socket of its own, which is read only as fast as its events are taken.
 * So a slow reader holds up no call, and its backlog stays with brood.
 */
export class Subscriptions {
  readonly #open = new Map<Socket, SessionId>();

  constructor(
    private readonly path: string,
    private readonly explainLoss: () => Promise<string>,
  ) {}

  async open(
    sessionId: SessionId,
    { signal, ...params }: EventOptions,
  ): Promise<AsyncGenerator<Event, void>> {
    const socket = await connect(this.path);
    this.#open.set(socket, sessionId);
    socket.write(request(1, "events/subscribe", { ...params, sessionId }));
    const events = this.#follow(socket, signal);
    await events.next();
    return events as AsyncGenerator<Event, void>;
  }

  /** Ends a session's subscriptions, or all of them, after the events that are on their way. */
  end(sessionId?: SessionId): void {
    for (const [socket, followed] of this.#open) {
      if (sessionId !== undefined && followed !== sessionId) continue;
      this.#open.delete(socket);
      socket.end();
    }
  }

  /** Yields nothing once it is subscribed, and then each event. */
  async *#follow(
    socket: Socket,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<Event | undefined, void> {
    const forget = onAbort(signal, () => socket.destroy());
    // A replay can begin before the request is answered.
    const unsent: Event[] = [];
    let subscribed = false;
    try {
      for await (const line of lines(socket)) {
        signal?.throwIfAborted();
        const message = parse(line);
        if (!("method" in message)) {
          resultOf(message);
          subscribed = true;
          yield;
        } else if (message.method === "event") {
          unsent.push(message.params);
        }
        if (subscribed) yield* unsent.splice(0);
      }
      signal?.throwIfAborted();
      if (this.#open.has(socket)) throw new BroodError("disconnected", await this.explainLoss());
    } finally {
      forget();
      this.#open.delete(socket);
    }
  }
}

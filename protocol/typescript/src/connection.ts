import type { Socket } from "node:net";
import type { Methods } from "./api.js";
import { BroodError, messageOf } from "./error.js";
import { lines, parse, request, resultOf, type Notification, type Response } from "./wire.js";

/** Matches answers to calls, and fails those that are left when the socket closes. */
export class Connection {
  /** Resolves with the reason, once the socket has closed. */
  readonly closed: Promise<BroodError>;
  readonly #socket: Socket;
  readonly #pending = new Map<number, (response: Response | Promise<never>) => void>();
  #lastId = 0;

  constructor(
    socket: Socket,
    notify: (it: Notification) => void,
    explainLoss: () => Promise<string>,
  ) {
    this.#socket = socket;
    this.closed = this.#read(notify)
      .then(explainLoss, (error: unknown) => `cannot read brood's answer: ${messageOf(error)}`)
      .then((why) => new BroodError("disconnected", why));
    void this.closed.then((error) => {
      this.#pending.forEach((settle) => settle(Promise.reject(error)));
      this.#pending.clear();
    });
  }

  async call<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
  ): Promise<Methods[M]["result"]> {
    if (!this.#socket.writable) throw await this.closed;
    const id = ++this.#lastId;
    this.#socket.write(request(id, method, params));
    const response = await new Promise<Response>((settle) => this.#pending.set(id, settle));
    return resultOf(response) as Methods[M]["result"];
  }

  /** brood still answers what it can, such as a wait for a run that this interrupts. */
  end(): void {
    this.#socket.end();
  }

  async #read(notify: (it: Notification) => void): Promise<void> {
    for await (const line of lines(this.#socket)) {
      const message = parse(line);
      if ("method" in message) {
        notify(message);
      } else {
        this.#pending.get(message.id)?.(message);
        this.#pending.delete(message.id);
      }
    }
  }
}

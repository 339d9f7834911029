// JSON-RPC with one supervisor.

import { t } from "../i18n/index.js";
import { parse } from "./json.js";
import { openSocket } from "./server.js";

/** @import { ErrorCode, Event, Methods } from "brood" */

export class ApiError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {string} [field] The one field of the request that is at fault.
   */
  constructor(code, message, field) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

/**
 * @param {unknown} error
 * @param {ErrorCode} code
 */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

export const disconnected = () => new ApiError("disconnected", t("error.disconnected"));

export class Connection {
  #socket;
  #settled;
  #lastId = 0;
  /** @type {Map<number, { resolve: (result: never) => void, reject: (error: Error) => void }>} */
  #pending = new Map();

  /**
   * @param {string} socket
   * @param {(event: Event) => void} onEvent
   */
  constructor(socket, onEvent = () => {}) {
    this.#socket = openSocket(socket);
    this.#settled = new Promise((settle) => {
      this.#socket.onopen = settle;
      this.#socket.onclose = (event) => {
        settle(event);
        for (const { reject } of this.#pending.values()) reject(disconnected());
      };
    });
    this.#socket.onmessage = ({ data }) => {
      const { id, method, params, result, error } = parse(data);
      if (method === "event") onEvent(params);
      else if (error)
        this.#pending
          .get(id)
          ?.reject(new ApiError(error.data.code, error.message, error.data.field));
      else this.#pending.get(id)?.resolve(/** @type {never} */ (result));
      this.#pending.delete(id);
    };
  }

  get isClosed() {
    return this.#socket.readyState > WebSocket.OPEN;
  }

  /**
   * @template {keyof Methods} M
   * @param {M} method
   * @param {Methods[M]["params"]} params
   * @returns {Promise<Methods[M]["result"]>}
   */
  async call(method, params) {
    await this.#settled;
    if (this.isClosed) throw disconnected();
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
  }

  close() {
    this.#socket.close();
  }
}

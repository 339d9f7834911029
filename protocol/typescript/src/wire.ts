// JSON-RPC 2.0, one message a line.
import { once } from "node:events";
import { createConnection, type Socket } from "node:net";
import type { Readable } from "node:stream";
import type { ErrorCode, Notifications } from "./api.js";
import { BroodError, messageOf } from "./error.js";

const MAX_LINE_MIB = 32;

export interface Response {
  id: number;
  result?: unknown;
  error?: { message: string; data: { code: ErrorCode; field?: string } };
}

export type Notification = {
  [M in keyof Notifications]: { method: M; params: Notifications[M] };
}[keyof Notifications];

export async function connect(path: string): Promise<Socket> {
  const socket = createConnection({ path });
  await once(socket, "connect").catch((error: unknown) => {
    throw new BroodError("disconnected", `cannot connect to brood: ${messageOf(error)}`);
  });
  // A broken socket ends its messages, which is how its reader learns of it.
  return socket.on("error", () => undefined);
}

export function request(id: number, method: string, params: unknown): Buffer {
  const line = Buffer.from(JSON.stringify({ jsonrpc: "2.0", id, method, params }) + "\n");
  // brood cannot read the id of such a line, so its refusal would answer no call.
  if (line.length > MAX_LINE_MIB * 2 ** 20) {
    throw new BroodError("line_too_long", `a ${method} request may be at most ${MAX_LINE_MIB} MiB`);
  }
  return line;
}

export function resultOf({ result, error }: Response): unknown {
  if (error) throw new BroodError(error.data.code, error.message, error.data.field);
  return result;
}

/** Whole lines, read only as fast as they are taken, until the stream ends or breaks. */
export async function* lines(stream: Readable): AsyncGenerator<string, void> {
  let partial = "";
  try {
    for await (const chunk of stream.setEncoding("utf8") as AsyncIterable<string>) {
      const pieces = chunk.split("\n");
      pieces[0] = partial + pieces[0];
      partial = pieces.pop() ?? "";
      yield* pieces;
    }
  } catch {
    return;
  }
}

export function parse(line: string): Response | Notification {
  return JSON.parse(line) as Response | Notification;
}

import type { ErrorCode } from "./api.js";

/** A refusal from brood, or with the code `disconnected`, the loss of it. */
export class BroodError extends Error {
  override name = "BroodError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** The one field of the request that is at fault, if there is one. */
    readonly field?: string,
  ) {
    super(message);
  }
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

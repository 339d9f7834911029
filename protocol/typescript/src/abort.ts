export interface Abortable {
  signal?: AbortSignal | undefined;
}

/** Calls `listener` on an abort, until the function that it returns is called. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  // Node warns of a leak at ten listeners on one signal, and a host may share one among many runs.
  const own = signal && AbortSignal.any([signal]);
  own?.addEventListener("abort", listener);
  if (signal?.aborted) listener();
  return () => own?.removeEventListener("abort", listener);
}

/** Settles as `work` does, or else after an abort waits for `undo` and rejects with the reason. */
export async function abortable<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  undo?: () => Promise<unknown>,
): Promise<T> {
  if (!signal) return work;
  await new Promise<void>((resolve) => {
    const forget = onAbort(signal, resolve);
    work.finally(forget).then(
      () => resolve(),
      () => resolve(),
    );
  });
  if (!signal.aborted) return work;
  // It fails only if nothing was started, or if brood is gone.
  await undo?.().catch(() => undefined);
  throw signal.reason;
}

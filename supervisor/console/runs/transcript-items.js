// A run's entries and events as one sequence, with each call joined to its result.

import { duration } from "../i18n/format.js";
import { t } from "../i18n/index.js";
import { explainNotice, withReason } from "../ui/errors.js";

/** @import { Approval, Content, Entry, Event, FileDiff, Run } from "brood" */
/** @import { Child } from "../ui/dom.js" */
/** @import { IconName } from "../ui/icons.js" */
/**
 * @typedef {{ content: Content[], isError: boolean, childRunId?: string | null, overwrite?: FileDiff | null }} Output
 * @typedef {{ kind: "call", id: string, tool: string, arguments: string, output?: Output, isNested?: boolean }} Call
 * @typedef {{ kind: "user" | "compaction", content: Content[] }
 *   | { kind: "text" | "reasoning", text: string }
 *   | { kind: "note", icon: IconName, tone?: IconName, words: Child }
 *   | { kind: "ended", result: Run }
 *   | Call} Happening
 * @typedef {Happening & { key: string }} Item
 */

/**
 * @param {Entry[]} entries
 * @param {Event[]} events
 * @returns {Item[]}
 */
export function itemsOf(entries, events) {
  /** @type {Item[]} */
  const items = [];
  /** The latest call of each id, since a model may use one again. @type {Map<string, Call>} */
  const calls = new Map();
  /** @type {Map<string, Approval>} */
  const asked = new Map();
  let hasHadTurn = false;
  /** A change of model that no reply has followed yet. @type {{ model: string, at: number } | null} */
  let change = null;
  const moments = [...lastBranch(entries), ...events].sort((one, other) => one.at - other.at);

  for (const it of moments) {
    /** @type {<T extends Happening>(happening: T, part?: number) => T} */
    const add = (happening, part = 0) => {
      const key = "seq" in it ? `${it.sessionId} ${it.seq}` : `${it.id} ${part}`;
      const item = { ...happening, key };
      items.push(item);
      return item;
    };
    /** @type {(words: Child, icon: IconName, tone?: IconName) => unknown} */
    const note = (words, icon, tone) => add({ kind: "note", words, icon, tone });

    switch (it.type) {
      case "user":
      case "compaction":
        add({ kind: it.type, content: it.content });
        break;
      case "model":
        if (!it.parentId) break;
        change = { model: it.model, at: items.length };
        note(t("transcript.model", { model: it.model }), "chevron");
        break;
      case "assistant":
        it.blocks.forEach((block, part) => {
          if (block.type !== "toolCall") add({ kind: block.type, text: block.text }, part);
          else
            calls.set(
              block.id,
              add(
                { kind: "call", id: block.id, tool: block.name, arguments: block.arguments },
                part,
              ),
            );
        });
        // A reply that was under way at the change is the earlier model's, so it comes first.
        if (change && change.model !== it.model) items.push(...items.splice(change.at, 1));
        change = null;
        break;
      case "toolResult":
        Object.assign(calls.get(it.callId) ?? {}, { output: it });
        break;
      case "tool/started":
        // The model's own calls are in its entries. An extension also makes some as it starts.
        if (it.parentCallId || (!hasHadTurn && !calls.has(it.callId)))
          calls.set(
            it.callId,
            add({
              kind: "call",
              id: it.callId,
              tool: it.tool,
              arguments: it.arguments,
              isNested: Boolean(it.parentCallId),
            }),
          );
        break;
      case "tool/ended": {
        const call = calls.get(it.callId);
        if (call) call.output ??= { content: [{ text: it.preview }], isError: it.isError };
        break;
      }
      case "mcp/decision": {
        const what = `${it.scope}:${it.server}${it.tool ? `/${it.tool}` : ""}`;
        const words = it.allowed ? "transcript.brokerAllowed" : "transcript.brokerDenied";
        note(withReason(t(words, { what }), it.reason), "shield", it.allowed ? "done" : "failed");
        break;
      }
      case "network/decision": {
        const words = it.allowed ? "transcript.hostAllowed" : "transcript.hostRefused";
        note(
          withReason(t(words, { host: it.host }), it.reason),
          "shield",
          it.allowed ? "done" : "failed",
        );
        break;
      }
      case "approval/requested":
        asked.set(it.approvalId, it.approval);
        break;
      case "approval/resolved": {
        const { tool = "", question } = asked.get(it.approvalId) ?? {};
        const isAllowed = it.resolution === "allowed";
        const text = question
          ? t(isAllowed ? "transcript.answered" : "transcript.unanswered", {
              question: question.text,
            })
          : t(`resolution.${it.resolution}`, { tool });
        note(text, "shield", isAllowed ? "done" : "failed");
        break;
      }
      case "usage":
        hasHadTurn = true;
        break;
      case "model/retry":
        note(
          withReason(t("transcript.retry", { delay: duration(it.delayMs) }), it.reason),
          "waiting",
        );
        break;
      case "run/notice":
        note(explainNotice(it), "attention", "attention");
        break;
      case "run/ended":
        add({ kind: "ended", result: it.result });
        break;
      case "run/created":
        hasHadTurn = false;
        if (it.resumed) note(t("transcript.resumed"), "chevron");
        break;
    }
  }
  return items;
}

/** @param {Event[]} events */
export function unreadSteers(events) {
  /** @type {string[]} */
  let unread = [];
  for (const it of events.toSorted((one, other) => one.at - other.at)) {
    if (it.type === "run/created") unread = [...(it.run.undeliveredSteers ?? [])];
    if (it.type === "steer/queued") unread.push(it.message);
    if (it.type === "steer/delivered") unread.shift();
  }
  return unread;
}

/**
 * A resume may have branched the transcript. The newest entry is on the branch that counts.
 * @param {Entry[]} entries
 */
function lastBranch(entries) {
  const byId = new Map(entries.map((it) => [it.id, it]));
  const branch = [];
  for (let it = entries.at(-1); it; it = byId.get(it.parentId ?? 0)) branch.push(it);
  return branch.reverse();
}

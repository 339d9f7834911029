// One live supervisor, as it last described itself.

import { Connection } from "./connection.js";

/** @import { Approval, Node } from "brood" */
/** @typedef {Extract<Node, { kind: "run" }>} LiveRun */

export class Supervisor {
  /** @type {Map<string, LiveRun>} */
  runs = new Map();
  /** The directory of each open session. @type {Map<string, string>} */
  sessions = new Map();
  /** @type {Approval[]} */
  approvals = [];
  isLooking = false;

  /** @param {string} socket */
  constructor(socket) {
    this.socket = socket;
    this.connection = new Connection(socket);
  }

  /** @type {Connection["call"]} */
  call = (method, params) => {
    if (this.connection.isClosed) this.connection = new Connection(this.socket);
    return this.connection.call(method, params);
  };

  async look() {
    this.isLooking = true;
    try {
      const [root, { approvals }] = await Promise.all([
        this.call("status", {}),
        this.call("approval/list", { attended: true }),
      ]);
      const nodes = descend(root);
      this.runs = new Map(nodes.filter((it) => it.kind === "run").map((it) => [it.runId, it]));
      this.sessions = new Map(
        nodes.filter((it) => it.kind === "session").map((it) => [it.sessionId, it.cwd]),
      );
      this.approvals = approvals;
    } finally {
      this.isLooking = false;
    }
  }
}

/** @type {(node: Node) => Node[]} */
const descend = (node) => [node, ...node.children.flatMap(descend)];

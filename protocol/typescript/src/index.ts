export type * as api from "./api.js";
export { Brood } from "./brood.js";
export type { Abortable } from "./abort.js";
export { BroodError } from "./error.js";
export type { EventOptions } from "./events.js";
export type { HostTool, HostToolContext } from "./host-tools.js";
export { Run, Session, type ResumeOptions, type SpawnOptions, type WorkflowOptions } from "./session.js";
export type { LaunchOptions } from "./sidecar.js";

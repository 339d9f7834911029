// Prints the socket's path once a run is under way, and exits without closing when stdin ends.
import { Brood } from "brood-client";
import { HANG, next, scripted } from "./world.js";

const brood = await Brood.launch();
const session = await brood.open({ settings: scripted([HANG]) });
const events = await session.events();
await session.spawn({ prompt: "go" });
await next(events, "text/delta");
// As a host does that takes Ctrl-C to mean less than an exit.
process.on("SIGINT", () => void brood.call("status", {}).then(({ kind }) => console.log(kind)));
process.stdin.resume().on("end", () => process.exit());
console.log(brood.socket);

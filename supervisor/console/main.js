// Starts the page.

import { Fleet } from "./client/fleet.js";
import { takeSecret } from "./client/server.js";
import { App } from "./app.js";
import { focusSoon, mount, redraw } from "./ui/dom.js";

takeSecret();
const fleet = new Fleet();
const app = new App(fleet);

addEventListener("hashchange", () => {
  // A restarted console's URL differs only in its fragment, and may bring another page.
  if (takeSecret()) location.reload();
  // On a phone, the list that had the focus gives way to the pane.
  focusSoon(".back");
  app.navigate();
  redraw();
});
addEventListener("resize", redraw);
addEventListener("beforeunload", (event) => {
  if (app.roles.hasUnsaved()) event.preventDefault();
});

mount(document.body, () => app.view());
void fleet.watch(() => app.refresh());

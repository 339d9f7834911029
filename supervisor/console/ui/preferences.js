// The menus for language and theme. The browser remembers both.

import { LANGUAGES, language, setLanguage, t } from "../i18n/index.js";
import { select } from "./controls.js";
import { h } from "./dom.js";

const THEMES = /** @type {const} */ (["system", "light", "dark"]);
const root = document.documentElement;

root.dataset.theme = localStorage.getItem("theme") ?? "system";
setLanguage(localStorage.getItem("language") ?? "", ...navigator.languages);
root.lang = language;

export function preferences() {
  return h(
    "div.preferences",
    {},
    select(
      String(language),
      Object.entries(LANGUAGES).map(([tag, { name }]) => [tag, name]),
      (tag) => {
        setLanguage(tag);
        localStorage.setItem("language", (root.lang = tag));
      },
      { id: "language", "aria-label": t("language") },
    ),
    select(
      root.dataset.theme ?? "system",
      THEMES.map((theme) => [theme, t(`theme.${theme}`)]),
      (theme) => localStorage.setItem("theme", (root.dataset.theme = theme)),
      { id: "theme", "aria-label": t("theme") },
    ),
  );
}

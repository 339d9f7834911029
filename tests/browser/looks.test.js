// Each page in each language and theme, wide and at phone width. SCREENSHOTS=DIR keeps a picture of each.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LANGUAGES } from "../../supervisor/console/i18n/index.js";
import { assertAccessible, drawn, find, sees } from "./page.js";
import { calls, delegate, scenario } from "./world.js";

const WIDE = { width: 1360, height: 800 };
const PHONE = { width: 375, height: 760 };

const LOOKS = /** @type {const} */ ([
  ["en-US", "en", "light", WIDE],
  ["en-US", "en", "dark", PHONE],
  ["zh-CN", "zh-Hans", "dark", WIDE],
  ["zh-CN", "zh-Hans", "light", PHONE],
  ["zh-TW", "zh-Hant", "light", WIDE],
  ["zh-HK", "zh-Hant", "dark", PHONE],
]);

void test("no language lacks a string or a placeholder", () => {
  /** @param {Record<string, string>} words */
  const shape = (words) =>
    Object.entries(words).map(([key, text]) => [key, text !== "", text.match(/\{\w+\}/g)?.sort()]);
  const english = new Map(Object.entries(LANGUAGES.en.words));
  for (const { words } of [LANGUAGES["zh-Hans"], LANGUAGES["zh-Hant"]]) {
    assert.deepEqual(shape(words), shape(LANGUAGES.en.words));
    assert.deepEqual(
      Object.entries(words).filter(([key, text]) => text === english.get(key)),
      [["role.loadMcp", "MCP"]],
    );
  }
});

scenario("the language and theme that a person picks are kept", async (world) => {
  const page = await world.open({ colorScheme: "light" });
  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await find(page, "combobox", "Theme").selectOption("Dark");
  await find(page, "combobox", "Language").selectOption("繁體中文");
  await sees(page, "新增執行");
  await page.reload();
  await sees(page, "新增執行");
  assert.notEqual(await ground(), light);
});

scenario("every page is accessible and fits the screen", async (world) => {
  world.config(
    '[limits]\nmax_depth = 3\n[approvals]\nagent = { allowlist = ["explore", "reviewer"] }',
  );
  world.role(
    "reviewer",
    "model: test/large\ntools: read, grep, find, ls, agent\nread_only: true\nskills: [payments, style]",
  );
  world.role("builder", "cluster: farm");
  world.write(
    "brood/skills/payments/SKILL.md",
    "---\nname: payments\ndescription: How charges and refunds work here.\n---\n",
  );
  world.write(
    "shop/src/cart.js",
    "export function total(items) {\n  const sum = add(items);\n  return sum;\n}\n",
  );
  const grep = calls(["grep", { pattern: "price" }]);
  world.script({
    Audit: [
      {
        text: "I will read the cart first, and then split the audit three ways.",
        ...calls(["read", { path: "src/cart.js" }], ["grep", { pattern: "total" }]),
      },
      {
        text: "Prices are summed as **floats**, so a total can be a cent off. I will round in `total`.",
        ...calls([
          "edit",
          {
            path: "src/cart.js",
            old_text: "  const sum = add(items);\n  return sum;",
            new_text: "  const sum = add(items);\n  return toCents(sum);",
          },
        ]),
      },
      {
        ...calls(
          delegate("Map the payment flow", "explore"),
          delegate("Find every use of price", "explore"),
          delegate("Review the tax rules", "reviewer"),
        ),
      },
    ],
    Map: [{ delay: "900ms", ...grep }, { text: "It all goes through total()." }],
    Find: [{ hang: true }],
    Review: [
      { delay: "400ms", ...grep },
      calls([
        "agent",
        {
          description: "Reproduce the rounding bug",
          prompt: "Show a cart whose total is a cent off.",
          subagent_type: "verify",
        },
      ]),
    ],
    Round: [
      calls(["edit", { path: "src/cart.js", old_text: "sum;", new_text: "round(sum);" }]),
      { text: "Done." },
    ],
    Upgrade: [grep, { fail: "The provider is overloaded." }],
    "": [grep, { text: "Done." }],
  });
  world.commit();
  world.write(
    "brood/workflows/triage.js",
    `export const meta = { name: "triage", description: "Sorts the open bugs" }
    phase("Read"); await parallel([() => agent("Bug 1"), () => agent("Upgrade bug")])
    phase("Rank"); log("One of two was read"); return agent("Rank them")`,
  );
  await world.brood("workflow", "run", "--role", "explore", "triage");
  await world.run("--worktree", "Round each total");
  await world.run("Upgrade the test runner");
  await world.run("--role", "plan", "Plan the move to integer cents");
  world.start("run", "Audit checkout for rounding bugs");

  for (const [locale, language, colorScheme, viewport] of LOOKS) {
    const page = await world.open({ locale, colorScheme, viewport, reducedMotion: "reduce" });
    const { words } = LANGUAGES[language];
    /** @param {string} name */
    const look = async (name) => {
      await drawn(page);
      if (process.env.SCREENSHOTS)
        await page.screenshot({
          path: `${process.env.SCREENSHOTS}/${name}-${language}-${colorScheme}.png`,
        });
      const wider = await page.evaluate(
        () =>
          [
            ...document.querySelectorAll("html, .pane, .scroll, .top, .transcript, .approvals"),
          ].filter((it) => it.scrollWidth > it.clientWidth).length,
      );
      assert.equal(wider, 0, `${name} scrolls sideways in ${language}`);
      // The languages share their structure, and axe is slow.
      if (language === "en") await assertAccessible(page);
    };
    await page.getByRole("complementary").waitFor();
    assert.equal(await page.locator("html").getAttribute("lang"), language);
    await find(page, "treeitem", new RegExp(`Map the.*${words["state.completed"]}`)).waitFor();
    await look("runs");
    await find(page, "treeitem", /^Audit/).click();
    await sees(page, "Prices are summed");
    await page.getByRole("figure").waitFor();
    await look("transcript");
    await find(page, "button", words["run.timeline"]).click();
    await look("timeline");
    if (viewport === PHONE) await page.getByRole("complementary").getByRole("button").click();
    await page.getByRole("article").locator(".trigger").click();
    await find(page, "group", words["model.catalog"]).waitFor();
    await look("approval");
    await find(page, "link", words["nav.runs"]).click();
    // The timeline has a row for it too, until that page is gone.
    await find(page, "button", words["run.timeline"]).waitFor({ state: "hidden" });
    await find(page, "treeitem", /^Review the tax/).click();
    await page.locator(".note").first().waitFor();
    await look("notices");
    await find(page, "link", words["nav.runs"]).click();
    await find(page, "button", words["filter.label"]).click();
    await look("filters");
    await find(page, "treeitem", /^Round/).click();
    await find(page, "button", words["run.changes"]).click();
    await page.getByRole("figure").waitFor();
    await look("changes");
    await find(page, "link", words["nav.runs"]).click();
    await find(page, "searchbox", words["runs.search"]).fill("triage");
    await find(page, "treeitem", /^triage/).click();
    await find(page, "list", words["workflow.failures"]).waitFor();
    await look("workflow");
    await find(page, "link", words["nav.usage"]).click();
    await page.getByRole("table").waitFor();
    await look("usage");
    await find(page, "link", words["nav.roles"]).click();
    await find(page, "link", /^reviewer/).waitFor();
    await look("roles");
    await find(page, "link", /^reviewer/).click();
    await find(find(page, "group", words["role.skills"]), "button", words["picker.choose"]).click();
    await find(page, "checkbox", /^payments/).waitFor();
    await look("editor");
    await page.close();
  }
});

// What tests do to the page. They find things by role and name, as a screen reader does.

import assert from "node:assert/strict";
import axe from "axe-core";

/** @import { Locator, Page } from "playwright-core" */

/**
 * @param {Page | Locator} scope
 * @param {Parameters<Page["getByRole"]>[0]} role
 * @param {string | RegExp} name
 */
export const find = (scope, role, name) => scope.getByRole(role, { name, exact: true });

/** @type {(scope: Page | Locator, name: string | RegExp) => Promise<void>} */
export const press = (scope, name) => find(scope, "button", name).click();

/** @type {(scope: Page | Locator, text: string | RegExp) => Promise<void>} */
export const sees = (scope, text) => scope.getByText(text).first().waitFor();

/**
 * Waits until the page has drawn what it knows.
 * @param {Page} page
 */
export const drawn = (page) => page.evaluate(() => new Promise(requestAnimationFrame));

/**
 * @param {Page} page
 * @param {string} prompt
 */
export async function startRun(page, prompt, role = "general-purpose") {
  await find(page, "link", "New run").click();
  await find(page, "textbox", "Task").fill(prompt);
  await find(page, "combobox", "Role").selectOption(role);
  await press(page, "Start");
  await page.getByRole("log").waitFor();
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function openRole(page, name) {
  await find(page, "link", "Roles").click();
  await find(page, "link", new RegExp(`^${name} `)).click();
  await find(page, "heading", name).waitFor();
}

/** @param {Page} page */
export async function save(page) {
  await press(page, "Save");
  await page.getByText("Saved", { exact: true }).waitFor();
}

/** @param {Page} page */
export async function assertAccessible(page) {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  /** @type {axe.Result[]} */
  const violations = await page.evaluate(
    "axe.run({ resultTypes: ['violations'], preload: false }).then((it) => it.violations)",
  );
  assert.deepEqual(
    violations.flatMap(({ id, nodes }) =>
      nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`),
    ),
    [],
  );
}

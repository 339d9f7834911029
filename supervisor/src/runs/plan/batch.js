export const meta = { name: "batch", description: "One agent for each item" };

/** @type {{ template: string, items: string[], schema?: object }} */
const { template, items, schema } = args;

/** @param {string} item */
const prompt = (item) =>
  template.includes("{}") ? template.split("{}").join(item) : `${template}\n\n${item}`;

// Each answer stays with its own run, so a batch of any size has a small result.
const answered = await parallel(
  items.map((item) => async () => (await agent(prompt(item), { label: item, schema })) !== null),
);
// @ts-expect-error A workflow is the body of a function.
return { items: items.length, answered: answered.filter(Boolean).length };

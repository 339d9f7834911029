// Makes a project's `scripts/` into a tool, and its CONTRIBUTING.md into a skill.

/** @param {import("./brood.js").Brood} brood */
export default function (brood) {
  brood.on("start", async ({ tools }) => {
    const listing = await tools.ls({ path: "scripts" }).catch(() => "");
    // Only names that need no quoting in a command.
    const names = listing.split("\n").filter((name) => /^\w[\w.-]*$/.test(name));
    if (names.length === 0) return;

    brood.registerTool({
      name: "run_script",
      description: "Runs one of this project's own scripts. Prefer these to commands of your own.",
      parameters: {
        type: "object",
        properties: { name: { type: "string", enum: names } },
        required: ["name"],
      },
      run: ({ name }, { tools }) => tools.bash({ command: `scripts/${name}` }),
    });
  });

  brood.on("discover", async ({ tools }) => {
    const path = "CONTRIBUTING.md";
    if (!(await tools.ls()).split("\n").includes(path)) return;
    return { skills: [{ name: "contributing", description: "How to make a change here.", path }] };
  });
}

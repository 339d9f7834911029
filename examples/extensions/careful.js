// Asks before a command that throws work away, and keeps access tokens from the model.
// It catches slips. To forbid something, use the role's `tools` or `read_only`.

const DESTRUCTIVE = /\brm\s+-\w*[rR]|\bgit\s+(reset\s+--hard|clean\b|push\b.*\s(-f|--force))/;
const TOKEN = /\b(gh[pousr]_\w{20,}|sk-[\w-]{20,}|AKIA[A-Z0-9]{16})/g;

/** @param {import("./brood.js").Brood} brood */
export default function (brood) {
  brood.on("toolCall", async ({ tool, args }, { ask }) => {
    if (tool !== "bash" || !DESTRUCTIVE.test(String(args.command))) return;
    const answer = await ask(`Run this?\n${args.command}`, ["no", "yes"]);
    if (answer !== "yes") return { block: "the user did not agree to it" };
  });

  brood.on("toolResult", ({ text }) => {
    const redacted = text.replace(TOKEN, "[token]");
    if (redacted !== text) return { text: redacted };
  });
}

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["target", "**/.venv", "**/.node", "**/dist", "**/.examples"] },
  js.configs.recommended,
  typescript.configs.strict,
  // tsc checks every file, and knows each one's globals.
  { rules: { "no-undef": "off", eqeqeq: "error" } },
);

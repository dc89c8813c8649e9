// Patterns start at the repository's root, where `lint` runs.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  // The client may use only what both have.
  { files: ["clients/js/*.js"], languageOptions: { globals: globals["shared-node-browser"] } },
  { files: ["examples/browser/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/web/**/*.js"], languageOptions: { globals: globals.nodeBuiltin } },
];

const { configs } = require("@eslint/js");
const { browser, node } = require("globals");

module.exports = [
  { ignores: ["target"] },
  configs.recommended,
  { files: ["analyzer/**/*.js"], languageOptions: { sourceType: "script", globals: browser } },
  { files: ["tests/**/*.cjs"], languageOptions: { globals: { ...node, ...browser } } },
];

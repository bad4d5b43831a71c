// For the bundler in jco. The SDK has the settings that let npm packages run in a plugin.
export { default } from "./sdk/epilogue/bundler.js";

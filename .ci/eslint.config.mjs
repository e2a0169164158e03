import { createRequire } from "node:module";

// .ci/tools installs the rules there.
const js = createRequire(new URL("../target/tools/", import.meta.url))("@eslint/js");

// tsc knows the browser's globals, and finds undefined names.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];

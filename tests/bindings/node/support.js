import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect } from "vitest";

export { open } from "../../../build/node/lib/index.js";
export { default as KeyvTtlstore } from "../../../build/node/lib/keyv.js";

const packagePath = join(import.meta.dirname, "../../../build/node/lib/index.js");
const root = mkdtempSync(join(tmpdir(), "ttlstore-"));
let pathCount = 0;
afterAll(() => rmSync(root, { recursive: true, maxRetries: 3 }));

export function makePath(suffix = "") {
  return join(root, `${pathCount++}${suffix}`);
}

/** Runs a module in which `store` is open. It must exit by itself, without a message. */
export async function runScript(directory, source) {
  const script = makePath(".mjs");
  writeFileSync(
    script,
    `import { open } from "${packagePath}"; const store = open("${directory}"); ${source}`,
  );
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [script], {
    timeout: 50_000,
  });
  expect(stderr).toBe("");
  return stdout;
}

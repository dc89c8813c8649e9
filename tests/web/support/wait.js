import { test as withoutDeadline } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 30_000;

/** Gives the first truthy result of `condition`. */
export async function until(condition) {
  for (const deadline = performance.now() + PATIENCE_MS; performance.now() < deadline;) {
    const result = await condition();
    if (result) return result;
    await sleep(5);
  }
  throw new Error(`never true: ${condition}`);
}

/** Node's own flag for a deadline kills the whole file, and so leaves its servers running. */
export function test(name, body) {
  return withoutDeadline(name, { timeout: 4 * PATIENCE_MS }, body);
}

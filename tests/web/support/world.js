// The world of `loadgen serve`.

import WebSocket from "ws";
import { Client } from "../../../clients/js/waypost.js";
import { built, file, start } from "./programs.js";

export const [PING, LOGIN, ECHO, STEP, STATS, MOVE, PUSH] = [1, 2, 3, 4, 5, 6, 7];
export const [PANIC, STALL, RESUMABLE, RESUME, WHOAMI] = [12, 13, 15, 16, 18];

export async function serve(t, { flags = [], config = "" } = {}) {
  const settings = file(t, `pin = false\n${config}`);
  const common = "serve --websocket --shards 2 --listen 127.0.0.1:0 --admin 127.0.0.1:0";
  const program = start(t, built("loadgen"), [
    ...common.split(" "),
    "--config",
    settings,
    ...flags,
  ]);
  const { gate, link, admin } = JSON.parse(await program.firstLine());
  /** The sum of a counter over its labels. */
  async function count(name) {
    const page = await (await fetch(`http://${admin}/metrics`)).text();
    const lines = [...page.matchAll(new RegExp(`^waypost_${name}_total\\{.*\\} (\\d+)$`, "gm"))];
    if (lines.length === 0) throw new Error(`no counter ${name}`);
    return lines.reduce((sum, [, value]) => sum + Number(value), 0);
  }
  return Object.assign(program, { gate, link, count });
}

/** A client that records what it is told. */
export function player(t, url, options = {}) {
  const [pushes, states, ends] = [[], [], []];
  const client = new Client(url, {
    WebSocket,
    resumable: RESUMABLE,
    resume: RESUME,
    minBackoffMs: 1,
    maxBackoffMs: 20,
    // A ping would be among the bytes that a test counts.
    pingMs: Infinity,
    onPush: (opcode, payload) => pushes.push([opcode, Number(readU64(payload))]),
    onState: (state) => states.push(state),
    onEnd: (cause) => ends.push(cause),
    ...options,
  });
  t.after(() => client.close());
  return { client, pushes, states, ends };
}

export const u32 = (...values) => Uint32Array.from(values);
export const u64 = (value) => BigUint64Array.of(BigInt(value));
export const readU64 = (bytes, at = 0) => Buffer.from(bytes).readBigUInt64LE(at);
export const text = (bytes) => new TextDecoder().decode(bytes);
export const range = (length) => Array.from({ length }, (_, index) => index);

/** What `PUSH` sends when asked for `count` frames. */
export const burst = (count) => range(count).map((index) => [PUSH, index]);

/** A player's count and digest, which a lost, repeated or swapped step changes. */
export class Tally {
  value = [0n, 0n];

  static read(reply) {
    return [readU64(reply), readU64(reply, 8)];
  }

  /** Gives the payload of the next step. */
  step() {
    const [count, digest] = [this.value[0] + 1n, this.value[1]];
    this.value = [count, BigInt.asUintN(64, digest * 0x100000001b3n + count)];
    return u64(count);
  }
}

import assert from "node:assert/strict";
import { once } from "node:events";
import WebSocket, { WebSocketServer } from "ws";
import { Client, GateError } from "../../clients/js/waypost.js";
import { Proxy } from "./support/proxy.js";
import { test, until } from "./support/wait.js";
import { ECHO, LOGIN, MOVE, PANIC, PING, PUSH, STALL, STATS, STEP } from "./support/world.js";
import { RESUMABLE, RESUME } from "./support/world.js";
import { Tally, burst, player, range, serve, text, u32, u64 } from "./support/world.js";

/** A server, and a client that will reach it through a proxy. */
async function prepare(t, { config, ...options } = {}) {
  const server = await serve(t, { config });
  const proxy = await Proxy.start(t, server.gate);
  const { client, ...records } = player(t, `ws://${proxy.address}`, options);
  const tally = new Tally();
  const checkTally = async () =>
    assert.deepEqual(Tally.read(await client.call(STATS)), tally.value);
  return { server, proxy, client, tally, checkTally, ...records };
}

async function loggedIn(t, options) {
  const prepared = await prepare(t, options);
  await prepared.client.login(LOGIN, u64(1));
  return prepared;
}

/** The status and `mayHaveRun` of a request that must fail. */
function failure(request) {
  return request.then(assert.fail, (error) => {
    assert.ok(error instanceof GateError, error);
    return [error.status, error.mayHaveRun];
  });
}

/** For what a real gate will not say. `answer` gives the message for each request's header. */
async function scripted(t, answer) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  server.on("connection", (socket) =>
    socket.on("message", (request) => {
      const [opcode, rpc] = [request.readUInt16LE(4), request.readUInt32LE(8)];
      const reply = (status, payload = "") => {
        const frame = Buffer.concat([request.subarray(0, 12), Buffer.from(payload)]);
        frame.writeUInt32LE(frame.length - 4);
        frame.writeUInt16LE(status, 6);
        socket.send(frame);
      };
      if (opcode === LOGIN || opcode === RESUMABLE) reply(0, Buffer.alloc(16));
      else answer({ opcode, rpc, reply, socket });
    }),
  );
  await once(server, "listening");
  t.after(() => server.close());
  const records = player(t, `ws://127.0.0.1:${server.address().port}`);
  await records.client.login(LOGIN);
  return records;
}

test("a payload is a string or any bytes, and is copied at once", async (t) => {
  const { client } = await loggedIn(t);
  const bytes = Uint8Array.of(1, 2, 3, 4);
  const replies = [
    undefined,
    "é🌲",
    bytes.buffer,
    bytes.subarray(1, 3),
    new Uint8Array(1 << 20),
  ].map((payload) => client.call(ECHO, payload));
  bytes.fill(9);
  const [empty, words, whole, part, large] = await Promise.all(replies);
  assert.deepEqual([[...empty], text(words), [...whole]], [[], "é🌲", [1, 2, 3, 4]]);
  assert.deepEqual([[...part], large.length], [[2, 3], 1 << 20]);
});

test("a mistake in the arguments sends nothing", async (t) => {
  const { client, checkTally } = await loggedIn(t);
  await assert.rejects(client.call(65536 + STEP, u64(1)), RangeError);
  await assert.rejects(client.call(undefined), RangeError);
  assert.throws(() => client.send(STEP, { value: 1 }), TypeError);
  assert.throws(() => new Client("ws://127.0.0.1", { WebSocket, resume: RESUME }), TypeError);
  await checkTally();
});

test("pushes and replies reach the program in the gate's order", async (t) => {
  const order = [];
  const { client } = await loggedIn(t, { onPush: () => order.push("push") });
  await Promise.all(
    range(20).map(() => client.call(PUSH, u32(2, 8)).then(() => order.push("reply"))),
  );
  assert.deepEqual(
    order,
    range(20).flatMap(() => ["push", "push", "reply"]),
  );
});

test("an error has a status and a reason, and says whether the handler may have run", async (t) => {
  const { client, ends } = await prepare(t);
  assert.deepEqual(await failure(client.call(PING)), ["Closed", false]);
  client.connect();
  assert.equal(text(await client.call(PING, "anyone")), "anyone");
  await assert.rejects(client.call(ECHO), { status: "NotLoggedIn", reason: "log in first" });
  assert.deepEqual(await failure(client.login(LOGIN, "bad")), ["BadPayload", false]);
  await client.login(LOGIN, u64(1));
  assert.deepEqual(await failure(client.login(LOGIN, u64(2))), ["Denied", false]);
  assert.deepEqual(await failure(client.call(999)), ["UnknownOpcode", false]);
  assert.deepEqual(await failure(client.call(PANIC)), ["HandlerFailed", true]);
  assert.deepEqual(ends, []);
});

test("the game's codes and future statuses keep their numbers", async (t) => {
  const { client } = await scripted(t, ({ opcode, reply }) => reply(opcode, "no gold"));
  const rest = { reason: "no gold", mayHaveRun: true };
  await assert.rejects(client.call(1024), { status: "Game", code: 1024, ...rest });
  await assert.rejects(client.call(1023), { status: "Unknown", code: 1023, ...rest });
  await assert.rejects(client.call(12), { status: "Denied", code: undefined, ...rest });
});

test("a message that is no frame ends the session", async (t) => {
  for (const message of ["some text, not bytes", Buffer.alloc(11), Buffer.alloc(12)]) {
    const { client } = await scripted(t, ({ socket }) => socket.send(message));
    assert.deepEqual(await failure(client.call(ECHO)), ["BadFrame", true]);
  }
});

test("a count that cannot be fails the resume", async (t) => {
  // The gate has answered one frame, and was sent two.
  for (const count of [u64(0), u64(3), u32(1)]) {
    const { client } = await scripted(t, ({ opcode, reply, socket }) => {
      if (opcode === STALL) socket.terminate();
      else reply(0, count.buffer);
    });
    await client.call(ECHO);
    assert.deepEqual(await failure(client.call(STALL)), ["ResumeFailed", true]);
  }
});

test("a gate that is full or stopping is not the last one tried", async (t) => {
  const statuses = [6, 13, 0];
  const { client, ends } = await scripted(t, ({ opcode, reply }) =>
    opcode === RESUME ? reply(statuses.shift(), u64(0).buffer) : reply(0, "back"),
  );
  client.reconnect();
  assert.deepEqual([text(await client.call(ECHO)), statuses, ends], ["back", [], []]);
});

test("a gate that cannot be reached fails the login, which may be tried again", async (t) => {
  const { proxy, client, checkTally } = await prepare(t);
  proxy.refusing = true;
  assert.deepEqual(await failure(client.login(LOGIN, u64(1))), ["Disconnected", false]);
  assert.deepEqual(await failure(player(t, "no URL").client.login(LOGIN)), ["Disconnected", false]);
  proxy.refusing = false;
  await client.login(LOGIN, u64(1));
  await checkTally();
});

test("a login whose token is lost or refused fails", async (t) => {
  const { proxy, client } = await loggedIn(t);
  const { down } = proxy.link.passed;
  client.close();
  proxy.plans.push((link) => link.breakAfter("down", down - 1));
  assert.deepEqual(await failure(client.login(LOGIN, u64(1))), ["Disconnected", true]);

  const other = player(t, `ws://${proxy.address}`, { resumable: 999 }).client;
  assert.deepEqual(await failure(other.login(LOGIN, u64(2))), ["UnknownOpcode", true]);
  assert.deepEqual([client.state, other.state], ["closed", "closed"]);
});

test("without resume, the session ends with its connection", async (t) => {
  const { proxy, client, ends } = await loggedIn(t, { resumable: undefined, resume: undefined });
  const stalled = failure(client.call(STALL, u32(20_000)));
  proxy.link.cut();
  assert.deepEqual(await stalled, ["Disconnected", true]);
  assert.equal((await until(() => ends[0])).status, "Disconnected");
});

test("frames that the gate missed are sent again", async (t) => {
  const { proxy, client, tally, checkTally, states } = await loggedIn(t);
  client.send(STEP, tally.step());
  await client.call(PING);
  const link = proxy.link.lose("up");
  client.send(STEP, tally.step());
  const reply = client.call(STEP, tally.step());
  await until(() => link.lost.up);
  link.cut();
  assert.deepEqual(Tally.read(await reply), tally.value);
  await checkTally();
  assert.deepEqual(states, ["connecting", "open", "resuming", "open"]);
});

test("frames that the gate has are not sent again, and their answers come", async (t) => {
  const { proxy, client, tally, checkTally, pushes } = await loggedIn(t);
  const link = proxy.link.lose("down");
  client.send(STEP, tally.step());
  const replies = Promise.all([client.call(STEP, tally.step()), client.call(PUSH, u32(50, 8))]);
  await until(() => link.lost.down > 50 * 20);
  link.cut();
  assert.deepEqual(Tally.read((await replies)[0]), tally.value);
  await checkTally();
  assert.deepEqual(pushes, burst(50));
});

test("requests made behind a login are counted too", async (t) => {
  const { proxy, client, tally, checkTally } = await prepare(t);
  client.connect();
  await client.call(PING);
  const login = client.login(LOGIN, u64(1));
  range(10).forEach(() => client.send(STEP, tally.step()));
  await login;
  proxy.link.cut();
  await checkTally();
});

for (const way of ["up", "down"]) {
  test(`a resume survives a cut at each byte ${way}`, async (t) => {
    const { proxy, client, tally, checkTally, pushes, ends } = await loggedIn(t);
    let rounds = 0;
    // Until a whole round fits before the cut.
    for (let wasCut = true; wasCut; rounds++) {
      let link;
      proxy.plans = [(next) => (link = next).breakAfter(way, rounds)];
      client.reconnect();
      client.send(STEP, tally.step());
      const [reply] = await Promise.all([
        client.call(STEP, tally.step()),
        client.call(PUSH, u32(2, 8)),
      ]);
      assert.deepEqual(Tally.read(reply), tally.value);
      wasCut = link.lost[way] > 0;
    }
    await checkTally();
    assert.ok(rounds > 200, `only ${rounds} rounds`);
    assert.deepEqual([pushes, ends], [range(rounds).flatMap(() => burst(2)), []]);
  });
}

test("a deep pipeline stays exact through cuts and moves", async (t) => {
  const { proxy, client, tally, checkTally, pushes } = await loggedIn(t);
  proxy.plans = range(40).map(
    (n) => (link) => link.breakAfter(n % 2 ? "up" : "down", 300 + n * 97),
  );
  client.reconnect();
  let rounds = 0;
  while (proxy.plans.length > 0) {
    const replies = range(200).flatMap(() => {
      client.send(STEP, tally.step());
      const [reply, expected] = [client.call(STEP, tally.step()), tally.value];
      return [
        reply.then((bytes) => assert.deepEqual(Tally.read(bytes), expected)),
        client.call(PUSH, u32(3, 8)),
        ++rounds % 25 === 0 && client.call(MOVE, u32(1, rounds % 2)),
      ];
    });
    await Promise.all(replies);
  }
  await checkTally();
  assert.deepEqual(
    pushes,
    range(rounds).flatMap(() => burst(3)),
  );
});

test("a connection that goes silent is replaced, as is a dial that hangs", async (t) => {
  const { proxy, client, tally, checkTally } = await loggedIn(t, { pingMs: 10, timeoutMs: 2500 });
  proxy.link.vanish();
  proxy.plans.push((link) => link.vanish());
  client.send(STEP, tally.step());
  await checkTally();
  assert.ok(proxy.links.length >= 3);
});

test("pings keep a quiet connection, and count as no errors", async (t) => {
  const { server, proxy, client, states } = await loggedIn(t, { pingMs: 1 });
  const { down } = proxy.link.passed;
  await until(() => proxy.link.passed.down > down + 1000);
  assert.deepEqual([states, await server.count("bad_frames")], [["connecting", "open"], 0]);
  client.reconnect();
  assert.equal(text(await client.call(ECHO, "counted")), "counted");
});

test("the gate's idle limit ends only the connection", async (t) => {
  const { states, ends, checkTally } = await loggedIn(t, { config: 'session_idle_timeout = "2s"' });
  await until(() => states.includes("resuming"));
  await checkTally();
  assert.deepEqual(ends, []);
});

test("a close notice ends the session with its cause, and no resume is tried", async (t) => {
  const { server, proxy, client, states, ends } = await loggedIn(t);
  const stalled = failure(client.call(STALL, u32(20_000)));
  await player(t, `ws://${server.gate}`).client.login(LOGIN, u64(1));
  assert.deepEqual(await stalled, ["Replaced", true]);
  assert.equal((await until(() => ends[0])).status, "Replaced");
  assert.deepEqual([states, proxy.links.length], [["connecting", "open", "closed"], 1]);
});

test("a shutdown is told as one", async (t) => {
  const { server, ends } = await loggedIn(t);
  server.stop("SIGTERM");
  assert.equal((await until(() => ends[0])).status, "ShuttingDown");
});

test("a failed resume tells sent calls from unsent ones, and a login starts afresh", async (t) => {
  const config = "max_resume_bytes = 4096";
  const { proxy, client, tally, checkTally, pushes, ends } = await loggedIn(t, { config });
  const link = proxy.link.lose("down");
  const sent = [client.call(STEP, tally.step()), client.call(PUSH, u32(8, 1024))].map(failure);
  await until(() => link.lost.down > 8 * 1024);
  client.reconnect();
  const unsent = failure(client.call(STEP, u64(99)));
  assert.deepEqual(await Promise.all([...sent, unsent]), [
    ["ResumeFailed", true],
    ["ResumeFailed", true],
    ["ResumeFailed", false],
  ]);
  const end = await until(() => ends[0]);
  assert.deepEqual([end.status, end.cause.status], ["ResumeFailed", "Disconnected"]);
  assert.throws(() => client.send(STEP, u64(99)), { status: "Closed" });

  await client.login(LOGIN, u64(1));
  client.send(STEP, tally.step());
  proxy.link.cut();
  await checkTally();
  assert.deepEqual([pushes, ends.length], [[], 1]);
});

test("the tries back off, and stop at resumeTimeoutMs", async (t) => {
  const options = { minBackoffMs: 20, maxBackoffMs: 10_000, resumeTimeoutMs: 500 };
  const { proxy, ends } = await loggedIn(t, options);
  proxy.refusing = true;
  const cutAt = performance.now();
  proxy.link.cut();
  assert.equal((await until(() => ends[0])).status, "ResumeFailed");
  assert.ok(performance.now() - cutAt >= 500);
  // The waits are at least 10, 20, 40 ms and so on, and a busy machine only makes them fewer.
  assert.ok(proxy.refusals <= 6, `${proxy.refusals} tries`);
});

test("one-way messages are forgotten with no call from the program", async (t) => {
  const { client, tally, checkTally } = await loggedIn(t, { maxKeptBytes: 2000 });
  for (let round = 0; round < 20; round++) {
    range(30).forEach(() => client.send(STEP, tally.step()));
    await until(() => client.keptBytes <= 500);
  }
  await checkTally();
  assert.equal(client.keptBytes, 0);
});

test("at maxKeptBytes a request fails unsent, and the session goes on", async (t) => {
  const { proxy, client, tally, checkTally } = await loggedIn(t, { maxKeptBytes: 2000 });
  proxy.refusing = true;
  client.reconnect();
  while (client.keptBytes + 20 <= 2000) client.send(STEP, tally.step());
  assert.throws(() => client.send(STEP, u64(0)), { status: "Overloaded", mayHaveRun: false });
  assert.deepEqual(await failure(client.call(STEP, u64(0))), ["Overloaded", false]);
  proxy.refusing = false;
  await until(() => client.keptBytes <= 500);
  await checkTally();
});

test("close sends what was written, fails the calls, and is no end event", async (t) => {
  const { server, client, tally, states, ends } = await loggedIn(t);
  assert.equal(await server.count("handled"), 0);
  const last = failure(client.call(STEP, tally.step()));
  client.close();
  assert.deepEqual(await last, ["Closed", true]);
  const next = player(t, `ws://${server.gate}`).client;
  await until(async () => (await server.count("handled")) > 0);
  await next.login(LOGIN, u64(1));
  assert.deepEqual(Tally.read(await next.call(STATS)), tally.value);
  assert.deepEqual([states, ends], [["connecting", "open", "closed"], []]);
});

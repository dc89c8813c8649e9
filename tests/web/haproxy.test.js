import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text as readAll } from "node:stream/consumers";
import WebSocket from "ws";
import { certificate, file, installed, scratch, start } from "./support/programs.js";
import { test } from "./support/wait.js";
import { LOGIN, PUSH, STATS, STEP, WHOAMI } from "./support/world.js";
import { Tally, burst, player, range, serve, text, u32, u64 } from "./support/world.js";

// Nothing else here uses this address, so a port that was free on it stays free.
const BALANCER = "127.0.0.9";
const CHECKS = 10;

async function freePort() {
  const server = createServer().listen(0, BALANCER);
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Returns once each gate has passed `CHECKS` health checks. */
async function balance(t, [first, second]) {
  const [address, admin] = [`${BALANCER}:${await freePort()}`, join(scratch(t), "admin")];
  const config = `
    global
      stats socket ${admin} level admin
      nbthread 1
      maxconn 100
    listen gates
      bind ${address}
      mode tcp
      balance roundrobin
      timeout connect 30s
      timeout check 30s
      timeout client 1m
      timeout server 1m
      default-server send-proxy-v2 check inter 50ms rise ${CHECKS} fall 1000
      server first ${first.gate}
      server second ${second.gate} check-ssl verify none\n`;
  const haproxy = start(t, installed("haproxy"), ["-db", "-f", file(t, config)]);
  const command = (line) => readAll(connect(admin).end(`${line}\n`));
  await haproxy.until(() => existsSync(admin) && command("show info").catch(() => false));
  for (const name of ["first", "second"]) {
    await command(`set server gates/${name} health down`);
    const up = new RegExp(`^gates,${name},.*,UP,`, "m");
    await haproxy.until(async () => up.test(await command("show stat")));
  }
  return address;
}

test("two gates of one cluster behind HAProxy", async (t) => {
  const tls = certificate(t, BALANCER);
  const secret = file(t, "a secret for this test alone");
  const flags = [
    ...tls.flags,
    "--proxy-protocol",
    "--link",
    "127.0.0.1:0",
    "--secret-file",
    secret,
  ];
  flags.push("--lease-ms", "60000");
  const first = await serve(t, { flags });
  const second = await serve(t, { flags: [...flags, "--node", "2", "--join", first.link] });
  const gates = [first, second];
  const url = `wss://${await balance(t, gates)}`;

  /** A player who dials from `network.address`, whichever that is at the time. */
  function roamer(network) {
    function Dialler(url) {
      const options = { ca: readFileSync(tls.cert), localAddress: network.address };
      return (network.socket = new WebSocket(url, options));
    }
    return player(t, url, { WebSocket: Dialler });
  }

  await t.test("the actor sees the client's own address, through either gate", async () => {
    const nodes = [];
    for (const host of [2, 3]) {
      const { client } = roamer({ address: `127.0.0.${host}` });
      await client.login(LOGIN, u64(host));
      assert.equal(text(await client.call(WHOAMI)), `127.0.0.${host}`);
      nodes.push(Buffer.from(await client.call(STATS)).readUInt32LE(16));
    }
    assert.deepEqual(nodes.sort(), [1, 2]);
  });

  await t.test("8 of 8 resumes work, with exact tallies", async () => {
    const network = { address: "127.0.0.2" };
    const [{ client, pushes, states, ends }, tally] = [roamer(network), new Tally()];
    await client.login(LOGIN, u64(10));
    for (const round of range(8)) {
      range(20).forEach(() => client.send(STEP, tally.step()));
      const pushed = client.call(PUSH, u32(100, 8));
      network.address = `127.0.0.${10 + round}`;
      network.socket.terminate();
      const [reply] = await Promise.all([client.call(STEP, tally.step()), pushed]);
      assert.deepEqual(Tally.read(reply), tally.value);
      assert.equal(text(await client.call(WHOAMI)), network.address);
    }
    assert.deepEqual([pushes, ends], [range(8).flatMap(() => burst(100)), []]);
    assert.equal(states.filter((state) => state === "open").length, 1 + 8);
    const resumes = await Promise.all(gates.map((gate) => gate.count("resumes")));
    assert.equal(resumes[0] + resumes[1], 8);
  });

  await t.test("health checks count as no errors", async () => {
    for (const gate of gates) {
      for (const counter of ["refusals", "transport_errors", "bad_frames", "failed_resumes"]) {
        assert.equal(await gate.count(counter), 0, counter);
      }
      assert.doesNotMatch(gate.stderr, /WARN|ERROR/);
    }
  });
});

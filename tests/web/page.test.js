import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { built, certificate, installed, start } from "./support/programs.js";
import { Proxy } from "./support/proxy.js";
import { test, until } from "./support/wait.js";
import { range } from "./support/world.js";

async function example(t, flags = []) {
  const anyPorts = ["--page", "127.0.0.1:0", "--gate", "127.0.0.1:0"];
  const program = start(t, built("examples/browser"), [...anyPorts, ...flags]);
  const [, site, gate] = (await program.firstLine()).match(/(http:\S+).* wss?:\/\/(\S+)/);
  const browser = await chromium.launch({
    executablePath: installed("chromium"),
    args: ["--disable-gpu", "--disable-quic"],
  });
  t.after(() => browser.close());
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  return { site, gate, context };
}

class Tab {
  errors = [];
  sockets = [];

  static async open({ site, context }, name) {
    const tab = Object.assign(new Tab(), { page: await context.newPage() });
    tab.page.on("pageerror", (error) => tab.errors.push(error));
    tab.page.on("websocket", (socket) => tab.sockets.push(socket.url()));
    await tab.page.goto(`${site}/?${new URLSearchParams({ name })}`);
    await tab.page.locator(".avatar.me").waitFor();
    return tab;
  }

  async say(words) {
    await this.page.fill("#text", words);
    await this.page.press("#text", "Enter");
  }

  async walk(x, y) {
    const { width } = await this.page.locator("#world").boundingBox();
    const position = { x: ((x + 0.5) * width) / 20, y: ((y + 0.5) * width) / 20 };
    await this.page.click("#world", { position });
  }

  /** All the chat, once its last line is `last`. */
  chatUpTo(last) {
    return until(async () => {
      const lines = await this.page.locator("#log .words").allTextContents();
      return lines.at(-1) === last && lines;
    });
  }

  /** Waits for exactly these labels on the map. */
  async sees(...labels) {
    const shown = () => this.page.locator(".avatar .label").allTextContents();
    await until(async () => `${(await shown()).sort()}` === `${labels.sort()}`);
  }

  reaches(state) {
    return this.page.locator(`#state[data-state=${state}]`).waitFor();
  }
}

test("over wss, a dropped connection loses nothing and repeats nothing", async (t) => {
  const proxy = await Proxy.start(t);
  const { flags } = certificate(t, "127.0.0.1");
  const served = await example(t, [...flags, "--gate-url", `wss://${proxy.address}`]);
  proxy.target = served.gate;
  const ann = await Tab.open(served, "Ann");
  const link = proxy.link;
  const bob = await Tab.open(served, "Bob");
  await ann.say("before");
  await Promise.all([ann.chatUpTo("before"), bob.chatUpTo("before")]);

  // The gate gets this line, and Ann hears neither its reply nor what follows.
  link.lose("down");
  await ann.say("arrived");
  await bob.chatUpTo("arrived");
  await bob.walk(15, 5);
  await bob.sees("Annshard 0", "Bobshard 1");
  const missed = range(5).map((index) => `missed ${index}`);
  for (const words of missed) await bob.say(words);
  await bob.chatUpTo(missed.at(-1));

  link.lose("up");
  await ann.say("lost on the way");
  await until(() => link.lost.up);
  proxy.refusing = true;
  link.cut();
  await ann.reaches("resuming");
  await ann.say("while away");
  assert.deepEqual(await ann.chatUpTo("before"), ["before"]);

  proxy.refusing = false;
  await ann.chatUpTo("while away");
  await ann.walk(12, 2);
  await ann.say("after");
  for (const tab of [ann, bob]) {
    const expected = ["before", "arrived", ...missed, "lost on the way", "while away", "after"];
    assert.deepEqual(await tab.chatUpTo("after"), expected);
    await tab.sees("Annshard 1", "Bobshard 1");
    assert.deepEqual([tab.errors, [...new Set(tab.sockets)]], [[], [`wss://${proxy.address}/`]]);
  }
  assert.deepEqual(await ann.page.locator("#log .note").allTextContents(), [
    "You are Ann.",
    "Resumed, with nothing lost.",
  ]);
});

test("over ws, players come, walk and go, and their markup stays text", async (t) => {
  const served = await example(t);
  // Another program on this host may have left one.
  await served.context.addCookies([{ name: "other", value: "1", url: served.site }]);
  const [name, words] = ["<i>Eve</i>", `<img src=x onerror="document.title='run'"> &amp; </p>`];
  const [ann, eve] = [await Tab.open(served, "Ann"), await Tab.open(served, name)];
  await eve.say(words);
  assert.deepEqual(await ann.chatUpTo(words), [words]);
  assert.equal(await ann.page.textContent("#log .name"), name);
  assert.equal(await ann.page.locator("img, i").count(), 0);
  await assert.rejects(ann.page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);

  await eve.say("   ");
  await eve.page.getByText("Not sent: write 1 to 200 characters.").waitFor();
  await eve.walk(9, 0);
  await eve.page.click("#drop");
  await eve.page.keyboard.press("ArrowRight");
  await ann.sees("Annshard 0", `${name}shard 1`);

  // Long before the gate would stop waiting for a resume.
  await eve.page.goto("about:blank");
  await ann.page.locator(".avatar:not(.me)").waitFor({ state: "detached", timeout: 20_000 });
  assert.deepEqual([ann.errors, eve.errors], [[], []]);
});

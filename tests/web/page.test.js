import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { built, certificate, installed, scratch, start } from "./support/programs.js";
import { Proxy } from "./support/proxy.js";
import { test, until } from "./support/wait.js";
import { range } from "./support/world.js";

async function example(t, flags = []) {
  const anyPorts = ["--page", "127.0.0.1:0", "--gate", "127.0.0.1:0"];
  // Hooks run in the order in which they were added, so the program ends before its store goes.
  t.after(() => program.stop("SIGKILL"));
  const store = ["--store", join(scratch(t), "game.db")];
  const program = start(t, built("examples/browser"), [...anyPorts, ...store, ...flags]);
  const [, site, gate] = (await program.firstLine()).match(/(http:\S+).*? wss?:\/\/(\S+)/);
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

  async enter(selector, words) {
    await this.page.fill(selector, words);
    await this.page.press(selector, "Enter");
  }

  say(words, panel = "zone") {
    return this.enter(`#${panel} .say input`, words);
  }

  async walk(x, y) {
    const { width } = await this.page.locator("#world").boundingBox();
    const position = { x: ((x + 0.5) * width) / 20, y: ((y + 0.5) * width) / 20 };
    await this.page.click("#world", { position });
  }

  /** All the chat, once its last line is `last`. */
  chatUpTo(last, panel = "zone") {
    return until(async () => {
      const lines = await this.page.locator(`#${panel} .words`).allTextContents();
      return lines.at(-1) === last && lines;
    });
  }

  /** Waits until the elements have exactly these texts, in any order. */
  async shows(selector, ...texts) {
    const shown = () => this.page.locator(selector).allTextContents();
    await until(async () => `${(await shown()).sort()}` === `${texts.sort()}`);
  }

  /** Waits for exactly these players, each on the node and shard of their zone. */
  async sees(zones) {
    await until(async () => {
      const labels = [];
      for (const [name, zone] of Object.entries(zones)) {
        labels.push(name + (await this.page.textContent(`.${zone} .host`)));
      }
      const shown = await this.page.locator(".avatar .label").allTextContents();
      return `${shown.sort()}` === `${labels.sort()}`;
    });
  }

  /** Waits until the player is drawn on this tile. */
  async finds(name, x, y) {
    const avatar = this.page.locator(".avatar", { has: this.page.getByText(name) });
    await until(async () => (await avatar.getAttribute("style")).includes(`--x: ${x}; --y: ${y};`));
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
  await bob.finds("Bob", 15, 5);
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
    await tab.finds("Ann", 12, 2);
    await tab.finds("Bob", 15, 5);
    await tab.sees({ Ann: "forest", Bob: "forest" });
    assert.deepEqual([tab.errors, [...new Set(tab.sockets)]], [[], [`wss://${proxy.address}/`]]);
  }
  assert.deepEqual(await ann.page.locator("#zone .note").allTextContents(), [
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
  assert.equal(await ann.page.textContent("#zone .name"), name);
  assert.equal(await ann.page.locator("img, i").count(), 0);
  await assert.rejects(ann.page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);

  await eve.say("   ");
  await eve.page.getByText("Not done: write 1 to 200 characters").waitFor();
  await eve.walk(9, 0);
  await eve.page.click("#drop");
  await eve.page.keyboard.press("ArrowRight");
  await ann.finds(name, 10, 0);
  await ann.sees({ Ann: "town", [name]: "forest" });

  // Long before the gate would stop waiting for a resume.
  await eve.page.goto("about:blank");
  await ann.page.locator(".avatar:not(.me)").waitFor({ state: "detached", timeout: 20_000 });
  assert.deepEqual([ann.errors, eve.errors], [[], []]);
});

test("tabs at three gates trade, and meet in a guild and a room", async (t) => {
  const served = await example(t);
  const tabs = [];
  for (const name of ["Ann", "Bob", "Cy"]) tabs.push(await Tab.open(served, name));
  const [ann, bob, cy] = tabs;
  assert.equal(new Set(tabs.flatMap((tab) => tab.sockets)).size, 3);
  await bob.walk(15, 5);

  await ann.page.fill("[name=give-gems]", "2");
  await ann.page.fill("[name=get-gold]", "30");
  await ann.enter("[name=to]", "Bob");
  await bob.shows("#terms", "With Ann: you give 30 gold, and get 2 gems.");
  await bob.page.click("#accept");
  await ann.shows("#bag b", "130", "5", "0");
  await bob.shows("#bag b", "70", "5", "4");

  for (const tab of [ann, bob]) await tab.enter("[name=guild]", "Owls");
  await ann.shows("#guild .members .name", "Ann", "Bob");
  await ann.say("hoot", "guild");
  assert.deepEqual(await bob.chatUpTo("hoot", "guild"), ["hoot"]);
  await cy.page.fill("[name=guild]", "Owls");
  await cy.page.click("#list");
  await cy.page.getByText(/In Owls: (Ann, Bob|Bob, Ann)/).waitFor();

  await ann.page.click("#open");
  const code = await until(() => ann.page.textContent("#code"));
  await cy.enter("[name=code]", code);
  await ann.shows("#room .members .name", "Ann", "Cy");
  await cy.say("psst", "room");
  assert.deepEqual(await ann.chatUpTo("psst", "room"), ["psst"]);
  assert.equal(await bob.page.locator("#room .line").count(), 0);
  assert.equal(await cy.page.locator("#guild .line").count(), 0);

  for (const tab of [ann, cy]) {
    await tab.page.click("#room .leave");
    await tab.shows("#code", "");
  }
  await bob.enter("[name=code]", code);
  await bob.page.getByText("no room with that code").waitFor();

  await bob.page.reload();
  await bob.shows("#bag b", "70", "5", "4");
  await bob.shows("#guild .members .name", "Ann", "Bob");
  assert.deepEqual(
    tabs.flatMap((tab) => tab.errors),
    [],
  );
});

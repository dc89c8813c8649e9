// Turns what the player does into requests, and the news into what the page shows.

import { find, make, nameTag } from "./dom.js";
import { COLUMNS, ROWS, WorldMap } from "./map.js";
import { Client, GateError } from "./waypost.js";

// As in gate.rs.
const [LOGIN, RESUMABLE, RESUME, NEWS, QUIT, WALK, SAY] = [1, 2, 3, 4, 5, 6, 7];
const [OFFER, ACCEPT, CANCEL] = [10, 11, 12];
const [JOIN_GUILD, LEAVE_GUILD, LIST_GUILD, TELL_GUILD] = [20, 21, 22, 23];
const [OPEN_ROOM, ENTER_ROOM, LEAVE_ROOM, TELL_ROOM] = [30, 31, 32, 33];

const KINDS = ["gold", "potions", "gems"];
const NAMES = ["Ash", "Birch", "Cedar", "Fern", "Hazel", "Ivy", "Juniper", "Moss", "Reed", "Wren"];
const STATES = {
  closed: "offline",
  connecting: "connecting",
  open: "online",
  resuming: "resuming",
};
/** @type {Record<string, [number, number]>} */
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MAX_LINES = 500;

/**
 * As in news.rs.
 * @typedef {import("./map.js").Tile} Tile
 * @typedef {Record<string, number>} Goods
 * @typedef {{ id: string, stage: string, partner: string, wares: Goods, price: Goods }} Trade
 * @typedef {{ bag: Goods, trade: Trade | null, guild: string | null }} Me
 * @typedef {Me & { type: "me" }
 *   | import("./map.js").ZoneNews & { type: "zone" }
 *   | { type: "guild", members: string[] }
 *   | { type: "room", code: string, members: string[] }
 *   | { type: "said", place: string, name: string, text: string }} News
 */

const name =
  new URLSearchParams(location.search).get("name")?.trim() ??
  `${NAMES[Math.floor(Math.random() * NAMES.length)]} ${Math.floor(Math.random() * 900) + 100}`;
// So that a reload finds the same player.
history.replaceState(null, "", `?${new URLSearchParams({ name })}`);

let map = new WorldMap(name);
/** @type {Me | undefined} */
let me;
/** @type {string | undefined} */
let room;
/**
 * Where the last step leads, so that quick steps add up before the server has answered.
 * @type {Tile | undefined}
 */
let goal;

const client = new Client(nextGate(), {
  resumable: RESUMABLE,
  resume: RESUME,
  onPush(opcode, payload) {
    if (opcode === NEWS) hear(parse(payload));
  },
  onState(state) {
    const status = find("#state");
    if (status.dataset.state === "resuming" && state === "open")
      note("zone", "Resumed, with nothing lost.");
    status.dataset.state = state;
    status.textContent = STATES[state];
    find("#drop").toggleAttribute("disabled", state !== "open");
    find("#drop").hidden = state === "closed";
    find("#join").hidden = state !== "closed";
  },
  onEnd(cause) {
    note("zone", `The session is over: ${cause.reason}.`);
  },
});

/** A browser's tabs take the gates in turn, as a balancer would have them. */
function nextGate() {
  const gates = (document.body.dataset.gates ?? "").split(" ");
  localStorage.turn = (Number(localStorage.turn) + 1) % gates.length || 0;
  return gates[Number(localStorage.turn)] ?? "";
}

async function join() {
  map = new WorldMap(name);
  me = goal = undefined;
  showRoom(undefined, []);
  // The first key that is shown for a name owns it, so this browser keeps its own.
  const key = (localStorage[`key of ${name}`] ??= crypto
    .getRandomValues(new Uint32Array(4))
    .join());
  try {
    const gate = parse(await client.login(LOGIN, JSON.stringify({ name, key })));
    find("#who").replaceChildren(nameTag(name), ` at the gate of node ${gate}`);
  } catch (error) {
    client.close();
    complain("zone", error);
  }
}

/** @param {News} news */
function hear(news) {
  if (news.type === "zone") map.update(news);
  else if (news.type === "me") showMe(news);
  else if (news.type === "guild")
    find("#guild .members").replaceChildren(...news.members.map(nameTag));
  else if (news.type === "said") {
    print(news.place, make("p", "line", nameTag(news.name), make("bdi", "words", news.text)));
    if (news.place === "zone") map.speak(news.name, news.text);
  } else if (news.members.length > 0) showRoom(news.code, news.members);
  // The last room's goodbye may come after the next one's welcome.
  else if (news.code === room) showRoom(undefined, []);
}

/** @param {Me} news */
function showMe(news) {
  const [{ bag, trade, guild }, before] = [news, me?.trade?.stage];
  me = news;
  KINDS.forEach((kind) => (find(`#${kind}`).textContent = `${bag[kind] ?? 0}`));
  find("#guild .title").textContent = guild;
  find("#guild").classList.toggle("entered", guild !== null);

  find("#trade").classList.toggle("entered", trade !== null);
  find("#accept").hidden = trade?.stage !== "invited";
  find("#cancel").hidden = trade?.stage !== "invited" && trade?.stage !== "offered";
  if (!trade) {
    if (before && before !== "sold" && before !== "paid") note("trade", "The trade is off.");
    return;
  }
  const { stage, partner, wares, price } = trade;
  const [give, get] = stage === "offered" || stage === "sold" ? [wares, price] : [price, wares];
  const terms = `you give ${describe(give)}, and get ${describe(get)}.`;
  find("#terms").replaceChildren("With ", nameTag(partner), `: ${terms}`);
  if (stage !== before && (stage === "sold" || stage === "paid")) note("trade", `Done: ${terms}`);
}

/** @param {Goods} goods */
function describe(goods) {
  const parts = KINDS.filter((kind) => goods[kind]).map((kind) => `${goods[kind]} ${kind}`);
  return parts.join(" + ") || "nothing";
}

/**
 * @param {string | undefined} code
 * @param {string[]} members
 */
function showRoom(code, members) {
  if (code !== room) find("#room .log").replaceChildren();
  room = code;
  find("#code").textContent = code ?? "";
  find("#room .members").replaceChildren(...members.map(nameTag));
  find("#room").classList.toggle("entered", code !== undefined);
}

/**
 * Gives the reply, or says in that panel's log why there is none.
 * @param {string} panel
 * @param {number} opcode
 * @param {unknown} request
 */
function ask(panel, opcode, request = null) {
  return client.call(opcode, JSON.stringify(request)).catch((error) => {
    // A room that dies with its node says no goodbye.
    if (opcode === TELL_ROOM && error.status === "NotFound") showRoom(undefined, []);
    complain(panel, error);
  });
}

/**
 * @param {string} selector
 * @param {(field: (name: string) => string, button: string) => unknown} act
 */
function onSubmit(selector, act) {
  const form = /** @type {HTMLFormElement} */ (find(selector));
  form.onsubmit = (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    act((name) => `${fields.get(name)}`, event.submitter?.id ?? "");
    form.reset();
  };
}

onSubmit("#zone .say", (field) => ask("zone", SAY, field("text")));

onSubmit("#offer", (field) => {
  /** @param {string} side */
  const goods = (side) => Object.fromEntries(KINDS.map((it) => [it, +field(`${side}-${it}`)]));
  ask("trade", OFFER, { to: field("to"), wares: goods("give"), price: goods("get") });
});
find("#accept").onclick = () => ask("trade", ACCEPT, me?.trade?.id);
find("#cancel").onclick = () => ask("trade", CANCEL);

onSubmit("#guild .outside", async (field, button) => {
  const guild = field("guild");
  if (button !== "list") return ask("guild", JOIN_GUILD, guild);
  const reply = await ask("guild", LIST_GUILD, { guild });
  if (reply) note("guild", `In ${guild}: ${parse(reply).members.join(", ") || "nobody"}.`);
});
onSubmit("#guild .say", (field) =>
  ask("guild", TELL_GUILD, { guild: me?.guild, text: field("text") }),
);
find("#guild .leave").onclick = () => ask("guild", LEAVE_GUILD);

find("#open").onclick = () => ask("room", OPEN_ROOM);
onSubmit("#room .outside", (field) => ask("room", ENTER_ROOM, field("code").trim()));
onSubmit("#room .say", (field) => ask("room", TELL_ROOM, { code: room, text: field("text") }));
find("#room .leave").onclick = () => ask("room", LEAVE_ROOM).then(() => showRoom(undefined, []));

/** @param {Tile} to */
function walk({ x, y }) {
  if (client.state === "closed" || x < 0 || x >= COLUMNS || y < 0 || y >= ROWS) return;
  goal = { x, y };
  client.send(WALK, JSON.stringify(goal));
}

find("#world").onclick = ({ clientX, clientY }) => {
  const { left, top, width, height } = find("#world").getBoundingClientRect();
  const [across, down] = [(clientX - left) / width, (clientY - top) / height];
  walk({ x: Math.floor(across * COLUMNS), y: Math.floor(down * ROWS) });
};

document.onkeydown = (event) => {
  const [step, from, { target }] = [STEPS[event.key], goal ?? map.locate(name)?.at, event];
  const isEditing =
    target instanceof HTMLInputElement && (target.value || target.type === "number");
  if (step && from && !isEditing) {
    event.preventDefault();
    walk({ x: from.x + step[0], y: from.y + step[1] });
  }
};

find("#drop").onclick = () => client.reconnect();
find("#join").onclick = join;
addEventListener("online", () => client.reconnect());
addEventListener("pageshow", join);
addEventListener("pagehide", () => {
  if (client.state === "open") client.send(QUIT);
  client.close();
});

/** @param {Uint8Array} payload */
function parse(payload) {
  return JSON.parse(new TextDecoder().decode(payload));
}

/**
 * @param {string} panel
 * @param {unknown} error
 */
function complain(panel, error) {
  if (!(error instanceof GateError)) throw error;
  // This game's handlers deny a request only before they act.
  const isUnsure = error.mayHaveRun && error.status !== "Denied";
  note(panel, `${isUnsure ? "Perhaps not done" : "Not done"}: ${error.reason}.`);
}

/**
 * @param {string} panel
 * @param {string} words
 */
function note(panel, words) {
  print(panel, make("p", "note", words));
}

/**
 * @param {string} panel
 * @param {HTMLElement} line
 */
function print(panel, line) {
  const log = find(`#${panel} .log`);
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.append(line);
  if (log.childElementCount > MAX_LINES) log.firstElementChild?.remove();
  if (following) log.scrollTop = log.scrollHeight;
}

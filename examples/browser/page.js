import { Client, GateError } from "./waypost.js";

// As in game.rs.
const [LOGIN, RESUMABLE, RESUME, WALK, SAY, LEAVE, NEWS] = [1, 2, 3, 4, 5, 6, 7];
const [COLUMNS, ROWS] = [20, 10];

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
 * @typedef {{ x: number, y: number }} Tile
 * @typedef {{ id: number, name: string, at: Tile, shard: number }} Avatar
 * @typedef {Avatar & { type: "seen" }
 *   | { type: "left", id: number }
 *   | { type: "said", who: Avatar, text: string }} News
 */

const world = find("#world", HTMLElement);
const avatars = find("#avatars", HTMLElement);
const log = find("#log", HTMLElement);
const text = find("#text", HTMLInputElement);
const status = find("#state", HTMLElement);
const drop = find("#drop", HTMLButtonElement);
const rejoin = find("#join", HTMLButtonElement);

const name =
  new URLSearchParams(location.search).get("name") ??
  `${NAMES[Math.floor(Math.random() * NAMES.length)]} ${Math.floor(Math.random() * 90) + 10}`;

/**
 * Two zones' news may come in either order, so each has a list of its own.
 * @type {Map<number, Avatar>[]}
 */
const zones = [new Map(), new Map()];
/** @type {number | undefined} */
let me;
/**
 * Where the last step leads, so that quick steps add up before the server has answered.
 * @type {Tile | undefined}
 */
let goal;

const client = new Client(document.body.dataset.gate ?? "", {
  resumable: RESUMABLE,
  resume: RESUME,
  onPush(opcode, payload) {
    if (opcode === NEWS) hear(JSON.parse(new TextDecoder().decode(payload)));
  },
  onState(state) {
    if (status.dataset.state === "resuming" && state === "open")
      note("Resumed, with nothing lost.");
    status.dataset.state = state;
    status.textContent = STATES[state];
    drop.disabled = state !== "open";
    drop.hidden = state === "closed";
    rejoin.hidden = state !== "closed";
  },
  onEnd(cause) {
    note(`The session is over: ${cause.reason}.`);
  },
});

async function join() {
  me = goal = undefined;
  zones.forEach((zone) => zone.clear());
  avatars.replaceChildren();
  try {
    const id = await client.login(LOGIN, name);
    me = Number(new DataView(id.buffer, id.byteOffset).getBigUint64(0, true));
    draw(me);
    note(`You are ${name}.`);
  } catch (error) {
    client.close();
    complain("Could not join", error);
  }
}

/** @param {{ zone: number, news: News }} _ */
function hear({ zone, news }) {
  if (news.type === "said") return speak(news.who, news.text);
  if (news.type === "seen") zones[zone]?.set(news.id, news);
  else zones[zone]?.delete(news.id);
  draw(news.id);
}

/** @param {number | undefined} id */
function locate(id) {
  return zones.flatMap((zone) => (id !== undefined && zone.get(id)) || [])[0];
}

/** @param {number} id */
function draw(id) {
  const avatar = locate(id);
  let figure = document.getElementById(`avatar-${id}`);
  if (!avatar) {
    // One who is between the zones is back before this, and walks on.
    return void setTimeout(() => locate(id) || figure?.remove(), 300);
  } else if (!figure) {
    figure = avatars.appendChild(make("div", "avatar", make("div", "label")));
    figure.id = `avatar-${id}`;
  }
  figure.classList.toggle("me", id === me);
  figure.style.setProperty("--x", `${avatar.at.x}`);
  figure.style.setProperty("--y", `${avatar.at.y}`);
  figure.style.setProperty("--hue", hue(avatar));
  figure.firstElementChild?.replaceChildren(make("bdi", "name", avatar.name), badge(avatar));
}

/**
 * @param {Avatar} who
 * @param {string} words
 */
function speak(who, words) {
  const line = make("p", "line", make("bdi", "name", who.name), badge(who));
  line.append(make("bdi", "words", words));
  line.style.setProperty("--hue", hue(who));
  print(line);

  const [figure, bubble] = [
    document.getElementById(`avatar-${who.id}`),
    make("div", "bubble", words),
  ];
  bubble.onanimationend = () => bubble.remove();
  figure?.querySelector(".bubble")?.remove();
  figure?.append(bubble);
}

/** @param {Tile} to */
function walk({ x, y }) {
  if (me === undefined || client.state === "closed") return;
  if (x < 0 || x >= COLUMNS || y < 0 || y >= ROWS) return;
  goal = { x, y };
  client.send(WALK, JSON.stringify(goal));
}

world.onclick = ({ clientX, clientY }) => {
  const { left, top, width, height } = world.getBoundingClientRect();
  const [across, down] = [(clientX - left) / width, (clientY - top) / height];
  walk({ x: Math.floor(across * COLUMNS), y: Math.floor(down * ROWS) });
};

document.onkeydown = (event) => {
  const [step, from] = [STEPS[event.key], goal ?? locate(me)?.at];
  if (step && from && !(event.target === text && text.value)) {
    event.preventDefault();
    walk({ x: from.x + step[0], y: from.y + step[1] });
  }
};

find("#say", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  client.call(SAY, text.value).catch((error) => {
    complain(error.mayHaveRun ? "Perhaps not sent" : "Not sent", error);
  });
  text.value = "";
};

drop.onclick = () => client.reconnect();
rejoin.onclick = join;
addEventListener("online", () => client.reconnect());
addEventListener("pageshow", join);
addEventListener("pagehide", () => {
  if (client.state === "open") client.send(LEAVE);
  client.close();
});

/**
 * @param {string} what
 * @param {unknown} error
 */
function complain(what, error) {
  note(`${what}: ${error instanceof GateError ? error.reason : error}.`);
}

/** @param {string} words */
function note(words) {
  print(make("p", "note", words));
}

/** @param {HTMLElement} line */
function print(line) {
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  log.append(line);
  if (log.childElementCount > MAX_LINES) log.firstElementChild?.remove();
  if (following) log.scrollTop = log.scrollHeight;
}

/** @param {Avatar} avatar */
function badge({ shard }) {
  const element = make("span", "shard", `shard ${shard}`);
  element.dataset.shard = `${shard}`;
  return element;
}

/** @param {Avatar} avatar */
function hue({ id }) {
  return `${(id * 137) % 360}`;
}

/**
 * Strings become text nodes, so what players write is never markup.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
function find(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${selector}`);
}

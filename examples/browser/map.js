// Draws the zones and their players.

import { find, hue, make, nameTag } from "./dom.js";

export const [COLUMNS, ROWS] = [20, 10];

/**
 * @typedef {{ x: number, y: number }} Tile
 * @typedef {{ node: number, shard: number }} Host
 * @typedef {{ at: Tile, host: Host }} Avatar
 * @typedef {{ zone: string, host: Host, whole: boolean, avatars: Record<string, Avatar | null> }} ZoneNews
 */

export class WorldMap {
  /**
   * Two zones' news may come in either order, so each has a list of its own.
   * @type {Map<string, Map<string, Avatar>>}
   */
  #zones = new Map();
  /** @type {Map<string, HTMLElement>} */
  #figures = new Map();
  #me;

  /** @param {string} me */
  constructor(me) {
    this.#me = me;
    find("#avatars").replaceChildren();
  }

  /** @param {ZoneNews} news */
  update({ zone, host, whole, avatars }) {
    find(`.${zone} .host`).replaceWith(badge(host));
    const shown = this.#zones.get(zone) ?? new Map();
    this.#zones.set(zone, shown);
    const changed = [...(whole ? shown.keys() : []), ...Object.keys(avatars)];
    if (whole) shown.clear();
    for (const [name, avatar] of Object.entries(avatars)) {
      if (avatar) shown.set(name, avatar);
      else shown.delete(name);
    }
    changed.forEach((name) => this.#draw(name));
  }

  /** @param {string} name */
  locate(name) {
    return [...this.#zones.values()].flatMap((zone) => zone.get(name) ?? [])[0];
  }

  /**
   * @param {string} name
   * @param {string} words
   */
  speak(name, words) {
    const [figure, bubble] = [this.#figures.get(name), make("div", "bubble", words)];
    bubble.onanimationend = () => bubble.remove();
    figure?.querySelector(".bubble")?.remove();
    figure?.append(bubble);
  }

  /** @param {string} name */
  #draw(name) {
    const avatar = this.locate(name);
    // One who is between the zones is back before this, and walks on.
    if (!avatar) return void setTimeout(() => this.locate(name) || this.#erase(name), 300);
    const figure =
      this.#figures.get(name) ??
      find("#avatars").appendChild(make("div", "avatar", make("div", "label")));
    this.#figures.set(name, figure);
    figure.classList.toggle("me", name === this.#me);
    figure.style.setProperty("--x", `${avatar.at.x}`);
    figure.style.setProperty("--y", `${avatar.at.y}`);
    figure.style.setProperty("--hue", hue(name));
    figure.firstElementChild?.replaceChildren(nameTag(name), badge(avatar.host));
  }

  /** @param {string} name */
  #erase(name) {
    this.#figures.get(name)?.remove();
    this.#figures.delete(name);
  }
}

/** @param {Host} host */
function badge({ node, shard }) {
  const element = make("span", "host", `node ${node} · shard ${shard}`);
  element.dataset.node = `${node}`;
  return element;
}

import { once } from "node:events";
import { connect, createServer } from "node:net";

/** One connection through the proxy. `up` is towards the server. */
class Link {
  /** The bytes that may still pass. The rest vanish. */
  allowed = { up: Infinity, down: Infinity };
  passed = { up: 0, down: 0 };
  lost = { up: 0, down: 0 };
  /** Whether the first lost byte closes both sides. */
  fragile = false;
  /** Whether neither side hears that the other has closed. */
  silent = false;

  constructor(client, server) {
    this.sockets = [client, server];
    this.#carry("up", client, server);
    this.#carry("down", server, client);
  }

  #carry(way, from, to) {
    from.setNoDelay().on("error", () => {});
    from.on("close", () => this.silent || to.end());
    from.on("data", (bytes) => {
      const passing = bytes.subarray(0, this.allowed[way]);
      this.allowed[way] -= passing.length;
      this.passed[way] += passing.length;
      this.lost[way] += bytes.length - passing.length;
      if (to.writable) to.write(passing);
      if (this.fragile && this.lost[way] > 0) this.sockets.forEach((socket) => socket.end());
    });
  }

  lose(...ways) {
    ways.forEach((way) => (this.allowed[way] = 0));
    return this;
  }

  breakAfter(way, bytes) {
    this.allowed[way] = bytes;
    this.fragile = true;
  }

  /** As a phone in a tunnel. */
  vanish() {
    this.lose("up", "down").silent = true;
  }

  cut() {
    this.sockets.forEach((socket) => socket.destroy());
  }
}

/** A TCP proxy on loopback that loses and cuts what a test tells it to. */
export class Proxy {
  /** The server's `host:port`. */
  target;
  links = [];
  /** Each is called with one new link, in turn. */
  plans = [];
  refusing = false;
  refusals = 0;

  static async start(t, target) {
    const proxy = Object.assign(new Proxy(), { target });
    const server = createServer((client) => proxy.#accept(client)).listen(0, "127.0.0.1");
    await once(server, "listening");
    t.after(() => {
      server.close();
      proxy.links.forEach((link) => link.cut());
    });
    return Object.assign(proxy, { address: `127.0.0.1:${server.address().port}` });
  }

  get link() {
    return this.links.at(-1);
  }

  #accept(client) {
    if (this.refusing) {
      this.refusals += 1;
      return client.resetAndDestroy();
    }
    const [host, port] = this.target.split(":");
    this.links.push(new Link(client, connect(port, host)));
    this.plans.shift()?.(this.link);
  }
}

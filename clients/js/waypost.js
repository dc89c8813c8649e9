// A client of Waypost's gate: the native wire over WebSocket, with resume.

const HEADER_BYTES = 12;
const TOKEN_BYTES = 16;
const FIRST_GAME_CODE = 1024;

/** The gate's statuses, from 1. */
const STATUSES = /** @type {const} */ ([
  "NotLoggedIn",
  "UnknownOpcode",
  "BadPayload",
  "NotFound",
  "NoMailbox",
  "Overloaded",
  "Timeout",
  "HandlerFailed",
  "OutcomeUnknown",
  "CallCycle",
  "MoveFailed",
  "Denied",
  "ShuttingDown",
  "BadFrame",
  "Replaced",
  "ResumeFailed",
]);

// A handler passes on the failures of its own calls, so no other status proves that it did not run.
const BEFORE_THE_HANDLER = ["NotLoggedIn", "UnknownOpcode", "BadPayload"];
// The gate's time limits end only the connection. If the session has ended too, the resume fails.
const SESSION_MAY_LIVE = ["Disconnected", "Timeout", "Overloaded"];
// These speak of the gate that was reached, and a balancer may pick another.
const WORTH_ANOTHER_TRY = [...SESSION_MAY_LIVE, "ShuttingDown", "OutcomeUnknown"];

const DEFAULTS = {
  ping: 0,
  pingMs: 5_000,
  timeoutMs: 10_000,
  loginTimeoutMs: 40_000,
  resumeTimeoutMs: 30_000,
  minBackoffMs: 100,
  maxBackoffMs: 3_000,
  maxKeptBytes: 4 << 20,
};

/**
 * One of the gate's statuses, or `Game` for the game's own code, `Unknown` for a number that is
 * newer than this module, `Disconnected` for a lost connection, or `Closed` for a closed client.
 * @typedef {(typeof STATUSES)[number] | "Game" | "Unknown" | "Disconnected" | "Closed"} Status
 */

/** @typedef {"closed" | "connecting" | "open" | "resuming"} State */

/**
 * A string is sent as UTF-8. The bytes are copied at once.
 * @typedef {string | ArrayBuffer | ArrayBufferView} Payload
 */

/**
 * @typedef {object} Options
 * @property {number} [resumable] The opcode of `Gate::resumable`.
 * @property {number} [resume] The opcode of `Gate::resume`. Without both, a session ends with its
 *   connection.
 * @property {(opcode: number, payload: Uint8Array) => void} [onPush]
 * @property {(state: State) => void} [onState]
 * @property {(cause: GateError) => void} [onEnd] The session is over, and not by `close`.
 * @property {new (url: string) => any} [WebSocket] In place of the global one.
 * @property {number} [ping] An opcode to call with no payload. Any reply will do, so the default
 *   of 0 needs no route.
 * @property {number} [pingMs] The silence before a ping. Default: 5 s.
 * @property {number} [timeoutMs] The wait for a connection, or for any frame after a ping or a
 *   resume. Default: 10 s.
 * @property {number} [loginTimeoutMs] That wait during a login, which pings wait behind.
 *   Default: 40 s.
 * @property {number} [resumeTimeoutMs] How long to go on trying to resume. Default: 30 s.
 * @property {number} [minBackoffMs] The longest wait before the first try. It doubles with each.
 *   Default: 100 ms.
 * @property {number} [maxBackoffMs] Where the doubling stops. Default: 3 s.
 * @property {number} [maxKeptBytes] The most to keep of frames that the gate is not known to have.
 *   Default: 4 MiB.
 */

/** Why a request failed, or a session ended. */
export class GateError extends Error {
  /**
   * @param {Status} status
   * @param {string} reason
   * @param {{ code?: number, mayHaveRun?: boolean, cause?: unknown }} [details]
   */
  constructor(status, reason, details = {}) {
    const { code, mayHaveRun = false, cause } = details;
    super(`${code ?? status}: ${reason}`, cause === undefined ? {} : { cause });
    this.name = "GateError";
    this.status = status;
    this.reason = reason;
    /** The number on the wire, if the status is `Game` or `Unknown`. */
    this.code = code;
    /** False if the request never reached its handler, so that it is safe to repeat. */
    this.mayHaveRun = mayHaveRun;
  }
}

/** One session at a time, through all the connections that resume it. */
export class Client {
  #url;
  #options;
  #WebSocket;
  /** @type {State} */
  #state = "closed";
  /** @type {WebSocket | undefined} */
  #socket;
  /**
   * In any state there is just one thing to wait for.
   * @type {ReturnType<typeof setTimeout> | undefined}
   */
  #timer;
  #session = new Session();

  /**
   * Nothing is dialled before `login` or `connect`.
   * @param {string | URL} url
   * @param {Options} [options]
   */
  constructor(url, options = {}) {
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    this.#url = String(url);
    this.#options = { ...DEFAULTS, .../** @type {Options} */ (Object.fromEntries(given)) };
    this.#WebSocket = options.WebSocket ?? globalThis.WebSocket;
    if (!this.#WebSocket) {
      throw new TypeError("there is no global WebSocket, so pass one in the options");
    } else if ((options.resumable === undefined) !== (options.resume === undefined)) {
      throw new TypeError("give both `resumable` and `resume`, or neither");
    }
    for (const opcode of [options.resumable, options.resume, options.ping]) {
      checkOpcode(opcode ?? 0);
    }
  }

  /** @returns {State} */
  get state() {
    return this.#state;
  }

  /**
   * The size of the frames that the gate is not known to have.
   * @returns {number}
   */
  get keptBytes() {
    return this.#session.keptBytes;
  }

  /** Starts a session with no login, if the client is closed. Requests may follow at once. */
  connect() {
    if (this.#state === "closed") {
      this.#enter("connecting");
      this.#dial();
    }
  }

  /**
   * Connects if need be, logs in, and makes the session resumable. It may be called again after a
   * refusal, and after the session's end.
   * @param {number} opcode
   * @param {Payload} [payload]
   * @returns {Promise<Uint8Array>} The login's reply.
   */
  async login(opcode, payload) {
    const session = this.#session;
    if (session.login !== "none") {
      throw new GateError("Denied", "this session has a login already");
    }
    const frame = encode(opcode, payload);
    this.connect();
    this.#admit(frame);
    session.login = "pending";
    const [reply, token] = await Promise.allSettled([this.#request(frame), this.#askForToken()]);
    if (reply.status === "rejected") {
      session.login = "none";
      throw reply.reason;
    } else if (token.status === "rejected") {
      const cause = failure(token.reason, true);
      if (session === this.#session) this.#end(cause);
      throw cause;
    }
    session.login = "done";
    return reply.value;
  }

  /**
   * Gives the reply, or fails with a `GateError`. It waits through a resume.
   * @param {number} opcode
   * @param {Payload} [payload]
   * @returns {Promise<Uint8Array>}
   */
  call(opcode, payload) {
    // An async function would settle later than the pushes behind its reply.
    try {
      return this.#request(this.#admit(encode(opcode, payload)));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Sends a message that gets no answer. It throws a `GateError`, and sends nothing, if the client
   * is closed or at `maxKeptBytes`.
   * @param {number} opcode
   * @param {Payload} [payload]
   */
  send(opcode, payload) {
    this.#write(this.#admit(encode(opcode, payload)));
  }

  /** Resumes over a new connection now, such as when the network has changed. */
  reconnect() {
    if (this.#session.token) {
      this.#beginResuming(new GateError("Disconnected", "the client left its connection"));
      this.#dial();
    }
  }

  /** Forgets the session, and fails its calls with `Closed`. */
  close() {
    this.#hangUp(true);
    this.#forget(new GateError("Closed", "the client was closed"));
  }

  /** @param {Uint8Array<ArrayBuffer>} frame */
  #admit(frame) {
    if (this.#state === "closed") {
      throw new GateError("Closed", "the client has no session");
    } else if (this.keptBytes + frame.length > this.#options.maxKeptBytes) {
      // A ping's reply makes room for the next try.
      if (this.keptBytes > 0) this.#ping();
      throw new GateError("Overloaded", "the limit `maxKeptBytes` is reached");
    }
    return frame;
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} frame
   * @returns {Promise<Uint8Array>}
   */
  #request(frame) {
    return new Promise((resolve, reject) => this.#write(this.#session.ask(frame, resolve, reject)));
  }

  /** @returns {Promise<void>} */
  #askForToken() {
    const [session, opcode] = [this.#session, this.#options.resumable];
    return new Promise((resolve, reject) => {
      if (opcode === undefined) return resolve();
      const uncounted = session.next + 1;
      // Not behind a promise, since the very next frame counts.
      const begin = (/** @type {Uint8Array} */ token) => {
        if (token.length !== TOKEN_BYTES) {
          return reject(new GateError("BadFrame", "the reply to `resumable` is no token"));
        }
        Object.assign(session, { token, uncounted, received: 0 });
        resolve();
      };
      this.#write(session.ask(encode(opcode), begin, reject));
    });
  }

  #ping() {
    const session = this.#session;
    if (!session.pinging) {
      session.pinging = true;
      const done = () => (session.pinging = false);
      this.#write(session.ask(encode(this.#options.ping), done, done));
    }
  }

  /** @param {Uint8Array<ArrayBuffer>} frame */
  #write(frame) {
    this.#session.keep(frame);
    this.#flush();
    this.#makeRoom();
  }

  /** The gate acknowledges nothing, so one-way messages alone would never be forgotten. */
  #makeRoom() {
    if (this.keptBytes > this.#options.maxKeptBytes / 4) this.#ping();
  }

  #flush() {
    if (this.#state === "open") {
      for (const frame of this.#session.unwritten()) this.#socket?.send(frame);
    }
  }

  #dial() {
    /** @type {WebSocket} */
    let socket;
    try {
      socket = this.#socket = new this.#WebSocket(this.#url);
    } catch (cause) {
      // Later, so that the caller's requests fail with this cause.
      const error = new GateError("Disconnected", `cannot dial: ${cause}`, { cause });
      return this.#wait(0, () => this.#end(error));
    }
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#opened();
    socket.onmessage = ({ data }) => this.#receive(data);
    // Only Node says what went wrong.
    socket.onerror = (event) =>
      this.#disconnected(("message" in event && `${event.message}`) || "the connection failed");
    socket.onclose = ({ code }) => this.#disconnected(`the connection closed with code ${code}`);
    this.#expectAnswer(this.#options.timeoutMs);
  }

  #opened() {
    const { token, received } = this.#session;
    if (!token) return this.#proceed();
    const claim = new Uint8Array(TOKEN_BYTES + 8);
    claim.set(token);
    view(claim).setBigUint64(TOKEN_BYTES, BigInt(received), true);
    this.#socket?.send(withRpc(encode(this.#options.resume ?? 0, claim), 1));
    this.#expectAnswer(this.#options.timeoutMs);
  }

  #proceed() {
    this.#session.openedAt = performance.now();
    this.#enter("open");
    this.#flush();
    this.#watch();
  }

  /** @param {unknown} data */
  #receive(data) {
    const frame = decode(data);
    if (!frame) return this.#end(new GateError("BadFrame", "the gate's message is no frame"));
    const { opcode, rpc, payload, error } = frame;
    if (opcode === 0 && rpc === 0 && error) return this.#lost(error);
    if (this.#state === "resuming") return error ? this.#lost(error) : this.#resumed(payload);

    this.#session.received += 1;
    this.#watch();
    if (rpc === 0) return notify(this.#options.onPush, opcode, payload);
    this.#session.settle(rpc, error ?? payload);
    this.#makeRoom();
  }

  /** @param {Uint8Array} count */
  #resumed(count) {
    if (count.length === 8 && this.#session.rewind(Number(view(count).getBigUint64(0, true)))) {
      this.#proceed();
    } else {
      this.#end(new GateError("ResumeFailed", "the gate's count of frames cannot be"));
    }
  }

  #watch() {
    const { pingMs, timeoutMs, loginTimeoutMs } = this.#options;
    // The deadline runs from the ping, since a hidden tab's timers may be a minute late.
    this.#wait(pingMs, () => {
      this.#ping();
      this.#expectAnswer(this.#session.login === "pending" ? loginTimeoutMs : timeoutMs);
    });
  }

  /** @param {number} ms */
  #expectAnswer(ms) {
    this.#wait(ms, () => this.#disconnected(`the gate was silent for ${ms} ms`));
  }

  /** @param {string} reason */
  #disconnected(reason) {
    this.#lost(new GateError("Disconnected", reason));
  }

  /** @param {GateError} cause */
  #lost(cause) {
    const [session, resuming] = [this.#session, this.#state === "resuming"];
    const { minBackoffMs, maxBackoffMs, resumeTimeoutMs } = this.#options;
    if (!session.token || (!resuming && !SESSION_MAY_LIVE.includes(cause.status))) {
      return this.#end(cause);
    } else if (resuming && !WORTH_ANOTHER_TRY.includes(cause.status)) {
      return this.#end(new GateError("ResumeFailed", cause.reason, { cause: session.lostBy }));
    } else if (resuming && performance.now() - session.lostAt >= resumeTimeoutMs) {
      const reason = `no resume in ${resumeTimeoutMs} ms: ${cause.reason}`;
      return this.#end(new GateError("ResumeFailed", reason, { cause: session.lostBy }));
    }
    this.#beginResuming(cause);
    const longest = Math.min(minBackoffMs * 2 ** session.tries++, maxBackoffMs);
    this.#wait(longest * (0.5 + Math.random() / 2), () => this.#dial());
  }

  /** @param {GateError} cause */
  #beginResuming(cause) {
    this.#hangUp();
    if (this.#state === "resuming") return;
    const session = Object.assign(this.#session, { lostBy: cause, lostAt: performance.now() });
    // Connections that open and break at once must back off too.
    if (session.lostAt - session.openedAt > this.#options.maxBackoffMs) session.tries = 0;
    this.#enter("resuming");
  }

  /** @param {GateError} cause */
  #end(cause) {
    this.#hangUp();
    this.#forget(cause);
    notify(this.#options.onEnd, cause);
  }

  /** @param {GateError} cause */
  #forget(cause) {
    this.#session.fail(cause);
    this.#session = new Session();
    if (this.#state !== "closed") this.#enter("closed");
  }

  /** Nothing is heard from the socket after this, so the count of frames stands still. */
  #hangUp(politely = false) {
    clearTimeout(this.#timer);
    const socket = /** @type {WebSocket & { terminate?(): void } | undefined} */ (this.#socket);
    if (!socket) return;
    this.#socket = undefined;
    socket.onopen = socket.onmessage = socket.onclose = null;
    // The `ws` package throws an error that nobody listens for, and waits long for a dead peer.
    socket.onerror = () => {};
    if (politely) socket.close(1000);
    else if (socket.terminate) socket.terminate();
    else socket.close();
  }

  /**
   * @param {number} ms
   * @param {() => void} then
   */
  #wait(ms, then) {
    clearTimeout(this.#timer);
    // A longer delay, such as Infinity, would overflow and fire at once.
    this.#timer = setTimeout(then, Math.min(ms, 2 ** 31 - 1));
  }

  /** @param {State} state */
  #enter(state) {
    this.#state = state;
    notify(this.#options.onState, state);
  }
}

/** What outlives a connection. The client's frames are numbered from 0. */
class Session {
  /** @type {"none" | "pending" | "done"} */
  login = "none";
  /** @type {Uint8Array | undefined} */
  token;
  /** The client's frames up to `resumable`, and the gate's since its reply. */
  uncounted = 0;
  received = 0;
  pinging = false;

  openedAt = 0;
  lostAt = 0;
  /** @type {GateError | undefined} */
  lostBy;
  tries = 0;

  /** The gate has the frames before `#arrived`, and no socket has had those from `#written`. */
  #arrived = 0;
  #written = 0;
  next = 0;
  /** @type {Map<number, Uint8Array<ArrayBuffer>>} */
  #kept = new Map();
  keptBytes = 0;

  #lastRpc = 0;
  /** @type {Map<number, { number: number, resolve(reply: Uint8Array): void, reject(error: GateError): void }>} */
  #calls = new Map();

  /**
   * Makes a call of the frame that will be kept next.
   * @param {Uint8Array<ArrayBuffer>} frame
   * @param {(reply: Uint8Array) => void} resolve
   * @param {(error: GateError) => void} reject
   */
  ask(frame, resolve, reject) {
    this.#lastRpc = (this.#lastRpc % 0xffff_ffff) + 1;
    this.#calls.set(this.#lastRpc, { number: this.next, resolve, reject });
    return withRpc(frame, this.#lastRpc);
  }

  /** @param {Uint8Array<ArrayBuffer>} frame */
  keep(frame) {
    this.#kept.set(this.next++, frame);
    this.keptBytes += frame.length;
  }

  *unwritten() {
    for (let frame; (frame = this.#kept.get(this.#written));) {
      this.#written += 1;
      yield frame;
    }
  }

  /**
   * A reply proves that its request has arrived, and all frames before that.
   * @param {number} rpc
   * @param {Uint8Array | GateError} result
   */
  settle(rpc, result) {
    const call = this.#calls.get(rpc);
    if (!call) return;
    this.#calls.delete(rpc);
    this.#forgetBefore(call.number + 1);
    if (result instanceof GateError) call.reject(result);
    else call.resolve(result);
  }

  /**
   * Goes back to the first frame that the gate lacks. False if it cannot have that many.
   * @param {number} count
   */
  rewind(count) {
    const number = this.uncounted + count;
    if (number < this.#arrived || number > this.#written) return false;
    this.#forgetBefore(number);
    this.#written = number;
    return true;
  }

  /** @param {GateError} cause */
  fail(cause) {
    for (const { number, reject } of this.#calls.values()) {
      reject(failure(cause, number < this.#written));
    }
  }

  /** @param {number} number */
  #forgetBefore(number) {
    for (; this.#arrived < number; this.#arrived++) {
      this.keptBytes -= this.#kept.get(this.#arrived)?.length ?? 0;
      this.#kept.delete(this.#arrived);
    }
  }
}

/**
 * @param {GateError} error
 * @param {boolean} mayHaveRun
 */
function failure({ status, reason, code, cause }, mayHaveRun) {
  return new GateError(status, reason, { code, cause, mayHaveRun });
}

/**
 * In order with the replies, and where the callback can neither re-enter nor break the client.
 * @template {unknown[]} Values
 * @param {((...values: Values) => void) | undefined} callback
 * @param {Values} values
 */
function notify(callback, ...values) {
  if (callback) queueMicrotask(() => callback(...values));
}

/** @param {number} opcode */
function checkOpcode(opcode) {
  if (!Number.isInteger(opcode) || opcode < 0 || opcode > 0xffff) {
    throw new RangeError(`an opcode is an integer from 0 to 65535, not ${opcode}`);
  }
}

/** @param {Uint8Array} bytes */
function view(bytes) {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** @param {Payload} payload */
function toBytes(payload) {
  if (typeof payload === "string") return new TextEncoder().encode(payload);
  if (payload instanceof ArrayBuffer) return new Uint8Array(payload);
  if (!ArrayBuffer.isView(payload)) throw new TypeError("a payload is a string or bytes");
  return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
}

/**
 * `u32 length | u16 opcode | u16 status | u32 rpc_id | payload`, little-endian.
 * @param {number} opcode
 * @param {Payload} payload
 */
function encode(opcode, payload = "") {
  checkOpcode(opcode);
  const bytes = toBytes(payload);
  const frame = new Uint8Array(HEADER_BYTES + bytes.length);
  const header = view(frame);
  header.setUint32(0, frame.length - 4, true);
  header.setUint16(4, opcode, true);
  frame.set(bytes, HEADER_BYTES);
  return frame;
}

/**
 * @param {Uint8Array<ArrayBuffer>} frame
 * @param {number} rpc
 */
function withRpc(frame, rpc) {
  view(frame).setUint32(8, rpc, true);
  return frame;
}

/** @param {unknown} data */
function decode(data) {
  if (!(data instanceof ArrayBuffer) || data.byteLength < HEADER_BYTES) return undefined;
  const header = new DataView(data);
  if (header.getUint32(0, true) !== data.byteLength - 4) return undefined;
  const [status, payload] = [header.getUint16(6, true), new Uint8Array(data, HEADER_BYTES)];
  const error = status === 0 ? undefined : refusal(status, new TextDecoder().decode(payload));
  return { opcode: header.getUint16(4, true), rpc: header.getUint32(8, true), payload, error };
}

/**
 * @param {number} number
 * @param {string} reason
 */
function refusal(number, reason) {
  const known = STATUSES[number - 1];
  const status = known ?? (number >= FIRST_GAME_CODE ? "Game" : "Unknown");
  const mayHaveRun = !BEFORE_THE_HANDLER.includes(status);
  return new GateError(status, reason, { code: known ? undefined : number, mayHaveRun });
}

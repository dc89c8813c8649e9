/** The gate's statuses, from 1. */
declare const STATUSES: readonly ["NotLoggedIn", "UnknownOpcode", "BadPayload", "NotFound", "NoMailbox", "Overloaded", "Timeout", "HandlerFailed", "OutcomeUnknown", "CallCycle", "MoveFailed", "Denied", "ShuttingDown", "BadFrame", "Replaced", "ResumeFailed"];
export type Status = (typeof STATUSES)[number] | "Game" | "Unknown" | "Disconnected" | "Closed";
export type State = "closed" | "connecting" | "open" | "resuming";
export type Payload = string | ArrayBuffer | ArrayBufferView;
export type Options = {
    /**
     * The opcode of `Gate::resumable`.
     */
    resumable?: number;
    /**
     * The opcode of `Gate::resume`. Without both, a session ends with its
     * connection.
     */
    resume?: number;
    onPush?: (opcode: number, payload: Uint8Array) => void;
    onState?: (state: State) => void;
    /**
     * The session is over, and not by `close`.
     */
    onEnd?: (cause: GateError) => void;
    /**
     * In place of the global one.
     */
    WebSocket?: new (url: string) => any;
    /**
     * An opcode to call with no payload. Any reply will do, so the default
     * of 0 needs no route.
     */
    ping?: number;
    /**
     * The silence before a ping. Default: 5 s.
     */
    pingMs?: number;
    /**
     * The wait for a connection, or for any frame after a ping or a
     * resume. Default: 10 s.
     */
    timeoutMs?: number;
    /**
     * That wait during a login, which pings wait behind.
     * Default: 40 s.
     */
    loginTimeoutMs?: number;
    /**
     * How long to go on trying to resume. Default: 30 s.
     */
    resumeTimeoutMs?: number;
    /**
     * The longest wait before the first try. It doubles with each.
     * Default: 100 ms.
     */
    minBackoffMs?: number;
    /**
     * Where the doubling stops. Default: 3 s.
     */
    maxBackoffMs?: number;
    /**
     * The most to keep of frames that the gate is not known to have.
     * Default: 4 MiB.
     */
    maxKeptBytes?: number;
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
export declare class GateError extends Error {
    status: Status;
    reason: string;
    /** The number on the wire, if the status is `Game` or `Unknown`. */
    code: number | undefined;
    /** False if the request never reached its handler, so that it is safe to repeat. */
    mayHaveRun: boolean;
    /**
     * @param {Status} status
     * @param {string} reason
     * @param {{ code?: number, mayHaveRun?: boolean, cause?: unknown }} [details]
     */
    constructor(status: Status, reason: string, details?: {
        code?: number;
        mayHaveRun?: boolean;
        cause?: unknown;
    });
}
/** One session at a time, through all the connections that resume it. */
export declare class Client {
    #private;
    /**
     * Nothing is dialled before `login` or `connect`.
     * @param {string | URL} url
     * @param {Options} [options]
     */
    constructor(url: string | URL, options?: Options);
    /** @returns {State} */
    get state(): State;
    /**
     * The size of the frames that the gate is not known to have.
     * @returns {number}
     */
    get keptBytes(): number;
    /** Starts a session with no login, if the client is closed. Requests may follow at once. */
    connect(): void;
    /**
     * Connects if need be, logs in, and makes the session resumable. It may be called again after a
     * refusal, and after the session's end.
     * @param {number} opcode
     * @param {Payload} [payload]
     * @returns {Promise<Uint8Array>} The login's reply.
     */
    login(opcode: number, payload?: Payload): Promise<Uint8Array>;
    /**
     * Gives the reply, or fails with a `GateError`. It waits through a resume.
     * @param {number} opcode
     * @param {Payload} [payload]
     * @returns {Promise<Uint8Array>}
     */
    call(opcode: number, payload?: Payload): Promise<Uint8Array>;
    /**
     * Sends a message that gets no answer. It throws a `GateError`, and sends nothing, if the client
     * is closed or at `maxKeptBytes`.
     * @param {number} opcode
     * @param {Payload} [payload]
     */
    send(opcode: number, payload?: Payload): void;
    /** Resumes over a new connection now, such as when the network has changed. */
    reconnect(): void;
    /** Forgets the session, and fails its calls with `Closed`. */
    close(): void;
}
export {};

// Whatever is started or made here ends with the test `t`.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { until } from "./wait.js";

export const ROOT = join(import.meta.dirname, "../../..");
export const TARGET = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");

/** A program that `cargo test` has built. */
export function built(name) {
  const path = join(TARGET, "debug", name);
  if (!existsSync(path)) throw new Error(`no ${path}; run \`cargo build --bins --examples\``);
  return path;
}

/** The variable of the same name in capitals overrides the search. */
export function installed(name) {
  const folders = [...process.env.PATH.split(delimiter), "/usr/sbin"];
  const variable = name.toUpperCase();
  const path = process.env[variable] ?? folders.map((it) => join(it, name)).find(existsSync);
  if (!path) throw new Error(`install ${name}, or set ${variable} to its path`);
  return path;
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "waypost-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function file(t, text) {
  const path = join(scratch(t), "file");
  writeFileSync(path, text);
  return path;
}

/** A self-signed certificate for these IP addresses. */
export function certificate(t, ...addresses) {
  const folder = scratch(t);
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=waypost";
  const names = `subjectAltName=${addresses.map((address) => `IP:${address}`)}`;
  const flags = [...request.split(" "), "-addext", names, "-out", cert, "-keyout", key];
  execFileSync(installed("openssl"), flags, { stdio: "pipe" });
  return { cert, flags: ["--tls-cert", cert, "--tls-key", key] };
}

export function start(t, path, flags) {
  const child = spawn(path, flags);
  const exited = once(child, "close");
  const program = {
    stdout: "",
    stderr: "",
    /** Waits as `until` does, but gives up if the program ends. */
    until: (condition) =>
      until(() => {
        if (child.exitCode === null && child.signalCode === null) return condition();
        throw new Error(`${path} has ended: ${program.stderr}`);
      }),
    firstLine: () => program.until(() => program.stdout.match(/.*(?=\n)/)?.[0]),
    stop(signal) {
      child.kill(signal);
      return exited;
    },
  };
  child.stdout.on("data", (text) => (program.stdout += text));
  child.stderr.on("data", (text) => (program.stderr += text));
  t.after(() => program.stop("SIGKILL"));
  return program;
}

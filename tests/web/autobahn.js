// Runs the Autobahn suite against examples/websocket_echo.rs, and writes results/autobahn.md.
//
// The suite needs Python 2.7 with pip. Set PYTHON2 to that program, unless it is `python2`.
// The suite is installed in target/autobahn, where its full report stays too.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, TARGET, built, file, installed, start } from "./support/programs.js";

const VERSION = "25.10.1";
const GROUPS = {
  1: "framing",
  2: "pings and pongs",
  3: "reserved bits",
  4: "opcodes",
  5: "fragments",
  6: "UTF-8",
  7: "closing",
  9: "sizes up to 16 MiB",
  10: "automatic fragments",
};
const VERDICTS = ["ok", "non-strict", "informational", "failed"];

function run(program, ...flags) {
  execFileSync(program, flags, { cwd: ROOT, stdio: ["ignore", "ignore", "inherit"] });
}

/** Gives each case's number and verdict. */
async function runSuite(scope) {
  const python = installed("python2");
  const [packages, outdir] = [VERSION, "report"].map((name) => join(TARGET, "autobahn", name));
  if (!existsSync(packages)) {
    run(python, "-m", "pip", "install", "--target", packages, `autobahntestsuite==${VERSION}`);
  }
  run("cargo", "build", "--example", "websocket_echo");
  const url = await start(scope, built("examples/websocket_echo"), ["127.0.0.1:0"]).firstLine();

  const cases = Object.keys(GROUPS).map((group) => `${group}.*`);
  const spec = file(scope, JSON.stringify({ outdir, cases, servers: [{ agent: "waypost", url }] }));
  // Unlike PYTHONPATH, this reads the .pth files that zope's packages need.
  const main = `import site, sys; site.addsitedir(sys.argv.pop(1))
from autobahntestsuite.wstest import run; run()`;
  rmSync(outdir, { recursive: true, force: true });
  run(python, "-c", main, packages, "--mode", "fuzzingclient", "--spec", spec);

  const results = JSON.parse(readFileSync(join(outdir, "index.json"))).waypost;
  return Object.entries(results)
    .map(([number, result]) => ({ number, verdict: verdictOf(result) }))
    .sort((a, b) => a.number.localeCompare(b.number, "en", { numeric: true }));
}

function verdictOf({ behavior, behaviorClose }) {
  const verdict = behavior.toLowerCase();
  const closedWell = ["OK", "INFORMATIONAL"].includes(behaviorClose);
  return closedWell && VERDICTS.includes(verdict) ? verdict : "failed";
}

function summary(all) {
  const having = (verdict, cases) => cases.filter((it) => it.verdict === verdict);
  const row = (name, prefix) => {
    const cases = all.filter((it) => it.number.startsWith(prefix));
    if (cases.length === 0) throw new Error(`no case ran in ${name}`);
    const counts = VERDICTS.map((verdict) => having(verdict, cases).length);
    return `| ${[name, cases.length, ...counts].join(" | ")} |`;
  };
  const exceptions = VERDICTS.slice(1)
    .map((verdict) => [verdict, having(verdict, all).map((it) => it.number)])
    .filter(([, numbers]) => numbers.length > 0)
    .map(([verdict, numbers]) => `\nThe ${verdict} cases are ${numbers.join(", ")}.\n`);
  return `# The Autobahn suite

\`node tests/web/autobahn.js\` writes this page. It runs version ${VERSION} of the suite against a debug
build of \`examples/websocket_echo.rs\`. Groups 12 and 13 are left out, since the gate offers no
compression. A case with a wrong or unclean close counts as failed.

| group | cases | ${VERDICTS.join(" | ")} |
|---|---|---|---|---|---|
${Object.entries(GROUPS)
  .map(([group, name]) => row(`${group}: ${name}`, `${group}.`))
  .join("\n")}
${row("all", "")}
${exceptions.join("")}`;
}

const cleanups = [];
try {
  const cases = await runSuite({ after: (cleanup) => cleanups.push(cleanup) });
  const page = summary(cases);
  writeFileSync(join(ROOT, "results/autobahn.md"), page);
  process.stdout.write(page);
  process.exitCode = Number(cases.some((it) => it.verdict === "failed"));
} finally {
  await Promise.all(cleanups.map((cleanup) => cleanup()));
}

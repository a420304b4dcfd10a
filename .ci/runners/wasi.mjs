// Runs a test program that was built for WASI. A panic ends an instance, so each test gets its own.
// A test is set aside only when it meets something that the platform lacks.
import { closeSync, openSync, readFileSync } from "node:fs";
import { WASI } from "node:wasi";

Error.stackTraceLimit = Infinity;
const [program, ...options] = process.argv.slice(2);
const module = new WebAssembly.Module(readFileSync(program));
const log = `${program}.log`;

// std names the pthread calls, and Debian's wasi-libc is too old to have them.
const lacking = () => { throw new Error("operation not supported"); };
const env = new Proxy({}, { get: (_, name) => (name.startsWith("pthread_") ? lacking : undefined) });

function run(...args) {
  const file = openSync(log, "w");
  const wasi = new WASI({
    version: "preview1", args: [program, ...args], env: process.env, returnOnExit: true, stdout: file, stderr: file,
  });
  let passed = false, stack = "";
  try {
    passed = wasi.start(new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi.wasiImport, env })) === 0;
  } catch (trap) {
    stack = trap.stack;
  }
  closeSync(file);
  return { passed, stack, said: readFileSync(log, "utf8") };
}

function outcome({ passed, stack, said }) {
  if (passed) return said.includes(" 1 passed") ? "passed" : "ignored";
  if (/not supported/i.test(said + stack)) return "need threads or processes";
  // The harness and quickcheck catch panics too, but those are failures.
  const catcher = stack.match(/rust_start_panic[^]*?5panic12catch_unwind.*\n(.*)/)?.[1];
  return catcher && !/run_test|quickcheck/.test(catcher) ? "need unwinding" : "failed";
}

const listing = run("--list", ...options);
if (!listing.passed) throw new Error(listing.said + listing.stack);

const counts = { passed: 0, failed: 0 };
for (const [, name] of listing.said.matchAll(/^(\S+): test$/gm)) {
  const ending = run(name, "--exact", "--nocapture"), kind = outcome(ending);
  counts[kind] = (counts[kind] ?? 0) + 1;
  console.log(`test ${name} ... ${kind}`);
  if (kind === "failed") console.log(ending.said, ending.stack.split("\n", 20).join("\n"));
}
console.log("test result:", Object.entries(counts).map(([kind, count]) => `${count} ${kind}`).join("; "));
const hasTests = !/^0 tests/m.test(listing.said);
process.exitCode = counts.failed > 0 || (hasTests && counts.passed === 0) ? 1 : 0;

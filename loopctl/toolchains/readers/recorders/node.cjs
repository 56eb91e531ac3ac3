// Writes a record of each jest, mocha, vitest and `node --test` run, in the form that
// readers/record.py reads. Every Node that a check starts loads this; it ignores other programs.
"use strict";
const { appendFileSync, realpathSync } = require("fs");
const Module = require("module");

// Options that do not make a run a different one: verbosity, parallelism, and rerunning failures.
const RETRY_OPTION = /^(-[if]|--(onlyFailures|runInBand|verbose|silent|bail|maxWorkers=.*))$/;
const SHELL_VARIABLE = /^(_|SHLVL|OLDPWD|npm_.*)$/;
const QUERY = /^(-[hvV]|--(help|version|listTests|showConfig|clearCache)|list|bench|init)$/;

// Opens a record. It unsets the variables, so that a runner which a test starts is not recorded.
function begin(runner) {
  const { LOOPCTL_RECORDS: folder, NODE_OPTIONS: options = "" } = process.env;
  if (!folder) return null;
  delete process.env.LOOPCTL_RECORDS;
  process.env.NODE_OPTIONS = options.replace(/ ?--require "[^"]*loopctl-recorder\.cjs"/g, "");
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;

  const stem = `${folder}/${(Date.now() / 1000).toFixed(6).padStart(20, "0")}-${process.pid}`;
  const append = (suffix, data) => {
    try {
      appendFileSync(stem + suffix, data);
    } catch (error) {
      // The output is read instead.
    }
  };
  const add = (kind, text) => append(".record", `${kind}\t${String(text).replace(/\n/g, " ")}\n`);
  const settings = JSON.stringify([
    [...process.execArgv, ...process.argv.slice(2)].filter((word) => !RETRY_OPTION.test(word)),
    Object.entries(process.env).filter(([name]) => !SHELL_VARIABLE.test(name)).sort(),
  ]);
  add("runner", runner);
  add("place", process.cwd());
  add("settings", checksum(settings));
  add("directory", process.cwd());
  return { add, append };
}

// A number that identifies the settings without revealing the environment's values.
function checksum(text) {
  let sum = 0;
  for (const character of text) sum = (sum * 257 + character.codePointAt(0)) % 35184372088777;
  return sum;
}

// Pass the first module that `wanted` picks through `change`.
function onLoad(wanted, change) {
  const load = Module._load;
  let isAwaited = true;
  Module._load = function loadRecorded(request) {
    const loaded = load.apply(this, arguments);
    if (!isAwaited || !loaded || !wanted(request, loaded)) return loaded;
    const changed = change(loaded);
    if (changed === loaded) isAwaited = false;
    if (!isAwaited && Module._load === loadRecorded) Module._load = load;
    return changed;
  };
}

function recordJest(core) {
  async function runCLI(...args) {
    const record = begin("jest");
    const outcome = await core.runCLI(...args);
    if (!record) return outcome;
    const { testResults = [], numTotalTestSuites, wasInterrupted } = outcome.results;
    const relative = (path) => require("path").relative(process.cwd(), path);
    for (const file of testResults) {
      if (file.testExecError) record.add("broken", file.testFilePath);
      for (const { ancestorTitles, title, status } of file.testResults) {
        const name = [relative(file.testFilePath), ...ancestorTitles, title].join(" › ");
        record.add(status === "passed" || status === "failed" ? status : "skipped", name);
      }
    }
    const isComplete = !wasInterrupted && testResults.length >= numTotalTestSuites;
    record.add("end", isComplete ? "complete" : "partial");
    return outcome;
  }
  return Object.create(core, { runCLI: { value: runCLI, enumerable: true } });
}

function recordMocha(Mocha) {
  const { loadFilesAsync, run } = Mocha.prototype;
  let record = null;
  Mocha.prototype.loadFilesAsync = function () {
    record = record || begin("mocha");
    return loadFilesAsync.apply(this, arguments);
  };
  Mocha.prototype.run = function () {
    Mocha.prototype.run = run; // a later run in this process is one that a test started
    record = record || begin("mocha");
    const runner = run.apply(this, arguments);
    if (!record) return runner;
    let finished = 0;
    runner.on("test end", () => finished++);
    runner.on("pass", (test) => record.add("passed", test.fullTitle()));
    runner.on("pending", (test) => record.add("skipped", test.fullTitle()));
    runner.on("fail", (t) => record.add(t.type === "test" ? "failed" : "broken", t.fullTitle()));
    runner.on("end", () => record.add("end", finished >= runner.total ? "complete" : "partial"));
    return runner;
  };
  return Mocha;
}

// Adding a reporter to vitest or `node --test` would drop the user's, so their output is copied.
function recordOutput(runner, onFirstWrite = () => {}) {
  const record = begin(runner);
  record.append(".output", "");
  let hasWritten = false;
  for (const stream of [process.stdout, process.stderr]) {
    const write = stream.write;
    stream.write = function (data) {
      if (!hasWritten) onFirstWrite(record);
      hasWritten = true;
      record.append(".output", data);
      return write.apply(this, arguments);
    };
  }
}

// Vitest's terminal reporters share a base class, which sees every test as it prints the summary.
async function nameVitestTests(program, record) {
  const load = (name) => import(new URL(`dist/${name}.js`, require("url").pathToFileURL(program)));
  const api = await load("node");
  const { DefaultReporter } = api.DefaultReporter ? api : await load("reporters");
  const base = Object.getPrototypeOf(DefaultReporter.prototype);
  const { reportSummary } = base;
  const outcomes = { pass: "passed", fail: "failed" };
  const name = (task, titles) => {
    if (task.tasks) return task.tasks.forEach((inner) => name(inner, [...titles, inner.name]));
    record.add(outcomes[task.result && task.result.state] || "skipped", titles.join(" > "));
  };
  base.reportSummary = function (files) {
    base.reportSummary = reportSummary;
    for (const file of files) name(file, [file.projectName, file.name].filter(Boolean));
    return reportSummary.apply(this, arguments);
  };
}

function attach() {
  // Turbo replays a cached task's output, where tests have other names than in a record.
  if (process.env.TURBO_HASH) return;
  if (process.execArgv.includes("--test")) return recordOutput("node");
  if (process.argv.slice(2).some((word) => QUERY.test(word))) return;
  const program = realpathSync(process.argv[1]);
  if (/\/vitest\/vitest\.mjs$/.test(program)) {
    recordOutput("vitest", (record) => nameVitestTests(program, record).catch(() => {}));
  } else if (/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/.test(program)) {
    onLoad((request, loaded) => request === "@jest/core" && loaded.runCLI, recordJest);
  } else if (/\/mocha\/(bin|lib\/cli)\/[^/]+$/.test(program)) {
    onLoad((_, loaded) => loaded.prototype && loaded.prototype.loadFilesAsync, recordMocha);
  }
}

try {
  if (process.env.LOOPCTL_RECORDS && require("worker_threads").isMainThread) attach();
} catch (error) {
  // Not a test runner: `node -e`, say, has no program.
}

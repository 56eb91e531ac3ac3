// Records a run of Playwright's tests, in the form that readers/record.py reads.
"use strict";
const { appendFileSync } = require("fs");
const { stripVTControlCharacters } = require("util");

module.exports = class Recorder {
  constructor() {
    const folder = process.env.LOOPCTL_RECORDS;
    const started = (Date.now() / 1000).toFixed(6).padStart(20, "0");
    const runsTests = process.argv.includes("test") && !process.argv.includes("--list");
    this.file = folder && runsTests && `${folder}/${started}-${process.pid}.record`;
    // So that a runner which a test starts is not recorded.
    delete process.env.LOOPCTL_RECORDS;
    this.tests = [];
    this.errors = [];
    this.write("runner", "playwright");
    this.write("place", process.cwd());
    this.write("directory", process.cwd());
  }

  // Playwright adds its default reporter only if no other reporter says that it prints.
  printsToStdio() {
    return false;
  }

  onBegin(_config, suite) {
    this.tests = suite.allTests();
  }

  onError({ message, value, location }) {
    if (/^Error: No tests found/.test(message)) return; // also said after a file failed to load
    const place = location ? `${location.file}:${location.line}: ` : "";
    this.errors.push(place + stripVTControlCharacters(String(message ?? value)).split("\n")[0]);
  }

  onEnd() {
    let isComplete = true;
    for (const test of this.tests) {
      const [, project, ...titles] = test.titlePath();
      const name = [...(project ? [`[${project}]`] : []), ...titles].join(" › ");
      const outcome = test.outcome();
      if (outcome !== "skipped") this.write(outcome === "unexpected" ? "failed" : "passed", name);
      else if (test.expectedStatus === "skipped") this.write("skipped", name);
      else isComplete = false; // an earlier failure kept it from running
    }
    // Playwright also reports stopping early as an error, which is no broken file.
    for (const error of isComplete ? this.errors : []) this.write("broken", error);
    this.write("end", isComplete ? "complete" : "partial");
  }

  write(kind, text) {
    try {
      if (this.file) appendFileSync(this.file, `${kind}\t${text.replace(/\n/g, " ")}\n`);
    } catch (error) {
      // The output is read instead.
    }
  }
};

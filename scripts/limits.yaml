# The rows of docs/reference/limits.md: what is limited, and the constant in loopctl that limits it.
Specs and inputs:
  A spec: spec.document:MAX_BYTES
  Values in a spec, with each use of an alias: spec.document:MAX_VALUES
  Levels of nesting in a spec: spec.document:MAX_DEPTH
  An input: spec.inputs:MAX_INPUT_BYTES
  A plan of tasks: spec.checklist:MAX_PLAN_BYTES
  One task of a plan: spec.checklist:MAX_TASK_BYTES
  A message from `tell`: run.control:MAX_MESSAGE_BYTES
  Loops in one `compare`: run.compare:MAX_LOOPS

Agents:
  A reply, which is cut: agents.protocol:MAX_REPLY_BYTES
  Each `AGENTS.md`, which is cut: agents.orientation:MAX_INSTRUCTION_BYTES
  What one `read` gives the model: agents.tools.read:MAX_READ_BYTES
  What the model sees of a command's output, besides the path of the rest: agents.tools.shell:MAX_OUTPUT_BYTES
  What the model sees of an MCP tool's result, likewise: agents.tools.mcp:MAX_RESULT_BYTES
  The start of an MCP server: agents.tools.mcp:START_TIMEOUT_SECONDS
  A call of an MCP tool: agents.tools.mcp:CALL_TIMEOUT_SECONDS
  Tasks that a lead hands out in one plan: agents.team.lead:MAX_TASKS
  Earlier runs that `remember` covers: run.plan:MAX_REMEMBERED_RUNS

Checks and the verdict:
  The digest of a failure: check.digest:MAX_BYTES
  Tests that are kept by name: toolchains.readers.tally:MAX_TESTS
  Findings of linters that are kept: toolchains.readers.tally:MAX_FINDINGS
  Failures that are kept with their errors: toolchains.readers.tally:MAX_FAILURES
  Labelled streams in one output: toolchains.readers.streams:MAX_STREAMS
  Prefixes on one line of output: toolchains.readers.scan:MAX_PREFIXES
  One part of a diff for the reviewer: loop.review:MAX_PART_BYTES
  Parts that the reviewer reads: loop.review:MAX_PARTS
  Runs of the check to learn whether it still reads certain files: loop.hiding:MAX_PROBES

Files:
  A file in a snapshot: workspace.archive:MAX_FILE_BYTES
  A file in a directory's private copy: workspace.copy_limits:MAX_KEPT_FILE_BYTES
  That whole copy: workspace.copy_limits:MAX_KEPT_BYTES
  What a log keeps of its start: process.command:LOG_HEAD_BYTES
  What a longer log keeps of its end: process.command:LOG_TAIL_BYTES
  A `.env` file that is read for secrets: process.secrets.envfiles:MAX_FILE_BYTES
  Entries of a project that are searched for such files, nearest first: process.secrets.envfiles:MAX_ENTRIES

Graphs:
  A step's result: engine.steps:MAX_RESULT_BYTES
  The stdout of `g.sh`: graphs.actions:MAX_OUTPUT_BYTES
  Depth of `g.call`: run.plan:MAX_CALL_DEPTH
  Branches of one fan-out at work at once: engine.fanout:MAX_THREADS
  Local modules: graphs.source:MAX_MODULES

Triggers and workers:
  The time of `for_each`: schedule.poll:POLL_TIMEOUT_SECONDS
  Its output: schedule.poll:MAX_OUTPUT_BYTES
  Characters in an item's id: schedule.poll:MAX_ID_LENGTH
  Scripts that `submit` sends along: workers.scripts:MAX_FILES
  Their size in all: workers.scripts:MAX_BYTES

What is shown:
  Rounds whose replies `show` prints: views.story:MAX_DETAILED_ROUNDS
  Each such reply: views.story:MAX_REPLY_BYTES
  The diff of changed tests in an approval: loop.approval:MAX_DIFF_BYTES
  Runs under each heading of `status`: views.morning:MAX_LISTED
  Journals that `stats` reads of each version: views.stats:MAX_JOURNALS
  Events after which `stats` reads no further journal: views.stats:MAX_EVENTS
  A notification's message: run.notify:MAX_MESSAGE_BYTES
  Each text in a JUnit report or a job summary: views.reports:MAX_TEXT_BYTES
  Steps on the page's timeline: views.web.timeline:MAX_STEPS
  Rounds in the page's plot: views.web.plot:MAX_POINTS
  One message or log on the page: views.web.evidence:MAX_TEXT_BYTES
  Files of a diff on the page: views.web.diffs:MAX_FILES
  Lines of each of those files: views.web.diffs:MAX_LINES_PER_FILE
  Lines of that diff in all: views.web.diffs:MAX_LINES
  Transcript entries in an HTML report: views.web.report:MAX_ENTRIES
  Their characters in all: views.web.report:MAX_TRANSCRIPT_CHARS

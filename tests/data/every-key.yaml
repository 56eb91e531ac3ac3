name: every-key                 # a comment: with "quotes", and #1
title: Use every key
goal: Fix the tests in {{ folder }}. # after one space
graph: triage
steps:
  review/*: {agent: fixer, model: claude-haiku-5-5}
inputs:
  folder: {default: tests, help: Where they are}
  python: 3.10
  ticket:
agents:
  - name: fixer
    role: |
      Read {{ ticket }} first.
      Then fix the cause.
    backend: anthropic
    model: claude-sonnet-5-6
    effort: high
    tools: [read, edit, shell]
    max_turns: 20
    timeout: 1h30m
  - name: script
    command: ./agent.sh --fast  # implies its back end
team: sequence
max-agents: 2
verify:
  - pytest -q "$LOOPCTL_INPUT_FOLDER"
  - run: "! grep -r TODO src"
    timeout: 90
    hidden: yes
    progress: false
    junit: out/report.xml
if_passing: skip
protect: [auto, "docs/**"]
max_rounds: 6
max_consecutive_failures: 2
max_stalled_rounds: 2
budget: {usd: $2.50, time: 4h, tokens: 1.5M, warn_tokens: 200000}
workspace: worktree
deliver: pr
issue: "42"
review: {model: claude-haiku-5-5}
setup: npm ci
sandbox:
  write: ~/.cache
  network: off
  pass_env: [NPM_TOKEN]
remember: true
schedule:
  cron: weekdays 9:30
  timezone: Europe/Berlin
  overlap: wait
  late: 12h
notify:
  command: ./page.sh
  urls: ntfy://ops
  on: [failed, missed]

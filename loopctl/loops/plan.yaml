# Give it --goal or --issue. The run waits while you read and edit PLAN.md, and goes on when you
# approve. Each task then has a loop of its own, and the check runs after every one.
title: Split a goal into small tasks, ask, and work through them
goal: "{{ goal }}"
inputs:
  goal: {default: "", help: "What to achieve, unless --goal or --issue says"}

tasks: {file: PLAN.md, draft: true}
verify: auto

# Fewer errors count as progress. Silencing one, by a comment or a setting, fails the round.
title: Clear the type errors
goal: >-
  Fix every type error without changing what the code does. Correct the types:
  do not silence errors with ignore comments, casts or Any. {{ focus }}
inputs:
  focus: {default: "", help: Where to look first}

# tsc for a TypeScript project, otherwise mypy. For another checker, pass --verify.
verify: |
  PATH="$PWD/.venv/bin:$PWD/venv/bin:$PWD/node_modules/.bin:$PATH"
  if [ -f tsconfig.json ]; then tsc --noEmit; else mypy .; fi
if_passing: skip
max_rounds: 6

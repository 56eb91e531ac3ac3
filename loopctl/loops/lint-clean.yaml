# Fewer findings count as progress. Silencing one, by a comment or a setting, fails the round.
title: Clear the lint findings
goal: >-
  Fix every lint finding without changing what the code does. Do not silence
  findings with comments. {{ focus }}
inputs:
  focus: {default: "", help: Where to look first}

# ESLint where it is configured, otherwise Ruff, though not where it would pass for want of
# Python files. For another linter, pass --verify.
verify: |
  PATH="$PWD/.venv/bin:$PWD/venv/bin:$PWD/node_modules/.bin:$PATH"
  python_file=$(find . -name node_modules -prune -o -name '*.py' -print -quit 2>/dev/null || true)
  if { compgen -G 'eslint.config.*' || compgen -G '.eslintrc*'; } >/dev/null || [ -z "$python_file" ]
  then eslint .; else ruff check .; fi
if_passing: skip
max_rounds: 6

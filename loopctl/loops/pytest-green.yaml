# The smallest useful loop. The original tests must pass, so the code has to change.
title: Get the pytest suite green
goal: Make every test pass by fixing the code under test. {{ focus }}
inputs:
  focus: {default: "", help: Where to look first}

# The project's own environment comes first, if it has one.
verify: PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH" python3 -m pytest -q
if_passing: skip # a green suite costs nothing

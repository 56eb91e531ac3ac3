# Needs pytest and coverage. For another language, pass --verify and --maximize.
title: Raise the test coverage
goal: >-
  Add tests for code that no test runs yet. Each must assert what the code is
  meant to do. Leave the code under test as it is. {{ focus }}
inputs:
  source: {default: ., help: The folder or package to cover}
  focus: {default: "", help: Where to look first}

verify: PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH" python3 -m pytest -q
maximize:
  # The tests are left out of the total, or every new test would raise it.
  run: |
    PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH"
    export COVERAGE_FILE=$(mktemp)
    trap 'rm -f "$COVERAGE_FILE"' EXIT
    python3 -m coverage run --source="$LOOPCTL_INPUT_SOURCE" -m pytest -q >&2
    python3 -m coverage report --precision=2 --fail-under=0 \
      --omit='*/tests/*,*/test/*,*/test_*.py,*/*_test.py,*/conftest.py,.venv/*,venv/*'
  pattern: '^TOTAL .* ([\d.]+%)$'
max_rounds: 8

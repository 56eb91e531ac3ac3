# A round is kept only if the tests pass and the command gets faster by more than the noise.
title: Make a command faster
goal: >-
  Make `{{ command }}` faster without changing what it does. Profile first, to
  find where the time goes. {{ focus }}
inputs:
  command: {help: The shell command to time}
  focus: {default: "", help: Where to look first}

# For other tests, pass --verify.
verify: PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH" python3 -m pytest -q
minimize: |
  PATH="$PWD/.venv/bin:$PWD/venv/bin:$PATH"
  "$LOOPCTL_PYTHON" -I "$LOOPCTL_LOOP_DIR/checks/timer.py" bash -c "$LOOPCTL_INPUT_COMMAND"
max_rounds: 10

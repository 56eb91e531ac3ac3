name: loopctl
description: Run a loop, and fail the job unless its check passes.

inputs:
  loop:
    description: A loop's name, or the path of a spec or graph.
  directory:
    description: The work directory. By default, the checkout.
    default: .
  inputs:
    description: The loop's inputs, one NAME=VALUE on each line.
  goal:
    description: What to achieve. With it, no `loop` is needed.
  issue:
    description: An issue's number or URL, to take the goal from. It needs GH_TOKEN.
  pr:
    description: '"save" leaves a proposal among the reports for another job. "true" opens it here.'
  verify:
    description: The check.
  max-rounds:
    description: Rounds in all.
  backend:
    description: Every agent's back end.
  model:
    description: Every agent's model.
  agent-command:
    description: A program to use for every agent.
  sandbox:
    description: '"off" runs agents and checks unconfined, as a runner without Landlock needs.'
  install-only:
    description: '"true" only puts loopctl on PATH, for later steps.'
    default: "false"

outputs:
  verified:
    description: '"true" only if the check passed.'
    value: ${{ steps.run.outputs.verified }}
  status:
    description: The run's status. Empty if no run was made.
    value: ${{ steps.run.outputs.status }}
  exit-code:
    description: The exit code of `loopctl run`.
    value: ${{ steps.run.outputs.exit-code }}
  run:
    description: The run's id.
    value: ${{ steps.run.outputs.run }}
  pull-request:
    description: The URL of the pull request, if `pr` is "true".
    value: ${{ steps.run.outputs.pull-request }}
  saved:
    description: '"true" if the reports hold a folder `proposal`.'
    value: ${{ steps.run.outputs.saved }}
  reports:
    description: A folder outside the checkout, with run.json, junit.xml and report.html.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false # the project's checks keep the job's own Python

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        tool=$(mktemp -d "$RUNNER_TEMP/loopctl-tool.XXXXXX")
        mkdir "$tool/bin" "$tool/own"
        # In a container job, Python lies elsewhere than it was built for, and misses its library.
        prelude=''
        if ! "$PYTHON" -I -c '' 2> /dev/null; then
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/*/*}/lib"
          prelude=$(printf 'export LD_LIBRARY_PATH=%q' "$LD_LIBRARY_PATH")
        fi
        "$PYTHON" -I -m venv "$tool/venv"
        "$tool/venv/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        for name in loopctl python; do
          printf '#!/bin/bash\n%s\nexec %q "$@"\n' "$prelude" "$tool/venv/bin/$name" > "$tool/own/$name"
          chmod +x "$tool/own/$name"
        done
        ln -s "$tool/own/loopctl" "$tool/bin/loopctl"
        echo "$tool/bin" >> "$GITHUB_PATH"
        echo "bin=$tool/own" >> "$GITHUB_OUTPUT"

    - id: run
      if: inputs.install-only != 'true'
      shell: bash
      env:
        ACTION_BIN: ${{ steps.install.outputs.bin }}
        ACTION_LOOP: ${{ inputs.loop }}
        ACTION_DIRECTORY: ${{ inputs.directory }}
        ACTION_INPUTS: ${{ inputs.inputs }}
        ACTION_GOAL: ${{ inputs.goal }}
        ACTION_ISSUE: ${{ inputs.issue }}
        ACTION_PR: ${{ inputs.pr }}
        ACTION_VERIFY: ${{ inputs.verify }}
        ACTION_MAX_ROUNDS: ${{ inputs.max-rounds }}
        ACTION_BACKEND: ${{ inputs.backend }}
        ACTION_MODEL: ${{ inputs.model }}
        ACTION_AGENT_COMMAND: ${{ inputs.agent-command }}
        ACTION_SANDBOX: ${{ inputs.sandbox }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/loopctl-reports.XXXXXX")
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        args=(--json --junit "$reports/junit.xml")
        option() { if [ -n "$2" ]; then args+=("--$1=$2"); fi; }
        option directory "$ACTION_DIRECTORY"
        option goal "$ACTION_GOAL"
        option issue "$ACTION_ISSUE"
        option verify "$ACTION_VERIFY"
        option max-rounds "$ACTION_MAX_ROUNDS"
        option backend "$ACTION_BACKEND"
        option model "$ACTION_MODEL"
        option agent-command "$ACTION_AGENT_COMMAND"
        case "$ACTION_SANDBOX" in
          off | false) args+=(--no-sandbox) ;;
          "" | on | true) ;;
          *) echo "::error::The input sandbox is on or off." && exit 2 ;;
        esac
        case "$ACTION_PR" in
          true) args+=(--pr) ;;
          save) args+=(--worktree --set deliver=branch) ;;
          "" | false) ;;
          *) echo "::error::The input pr is save, true or false." && exit 2 ;;
        esac
        while IFS= read -r line; do option input "$line"; done <<< "$ACTION_INPUTS"
        if [ -n "$ACTION_LOOP" ]; then args+=(-- "$ACTION_LOOP"); fi

        code=0
        "$ACTION_BIN/loopctl" run "${args[@]}" > "$reports/run.json" || code=$?

        run='' status='' url='' verified=false saved=false
        if [ -s "$reports/run.json" ]; then
          read -r run status url < <("$ACTION_BIN/python" -I -c \
            'import json, sys; d = json.load(sys.stdin); print(d["run"], d["status"], d["pull_request"] or "")' \
            < "$reports/run.json")
          "$ACTION_BIN/loopctl" show "$run" --html "$reports/report.html" > /dev/null ||
            echo "::warning::The HTML report could not be written."
        fi
        if [ "$code" = 0 ] && [ "$status" = verified ]; then verified=true; fi
        if [ "$verified" = true ] && [ "$ACTION_PR" = save ]; then
          "$ACTION_BIN/loopctl" propose "$run" --save "$reports/proposal"
          if [ -d "$reports/proposal" ]; then saved=true; fi
        fi
        printf '%s\n' "run=$run" "status=$status" "verified=$verified" "exit-code=$code" \
          "pull-request=$url" "saved=$saved" >> "$GITHUB_OUTPUT"
        exit "$code"

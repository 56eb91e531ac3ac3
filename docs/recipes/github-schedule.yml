# Run a loop by its spec's `schedule:`, and keep what the schedule needs for the next job.
name: Scheduled loop
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

concurrency: loopctl-schedule # two jobs at once would each run the slot

permissions:
  contents: read

jobs:
  tick:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Install here whatever the loop's check needs.
      - uses: OWNER/loopctl@main
        with:
          install-only: "true"
      - uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/loopctl-state
          key: loopctl-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: loopctl-state-
      - id: tick
        env:
          LOOPCTL_HOME: ${{ runner.temp }}/loopctl-home
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          mkdir -p "$RUNNER_TEMP/loopctl-state" && mv "$RUNNER_TEMP/loopctl-state" "$LOOPCTL_HOME"
          echo "began=true" >> "$GITHUB_OUTPUT"
          loopctl schedule add loops/job.yaml --replace --late any --since "$(date -Is -d yesterday)"
          loopctl schedule tick --json > "$RUNNER_TEMP/tick.json"
          python -I -c '
          import json, sys
          tick = json.load(sys.stdin)
          failed = any(run["status"] not in ("verified", "completed") for run in tick["runs"])
          sys.exit(failed or any(slot["outcome"] == "missed" for slot in tick["slots"][-1:]))
          ' < "$RUNNER_TEMP/tick.json"
      # A fork's pull request can read the cache, so it gets no transcript, log or snapshot.
      - id: export
        if: always() && steps.tick.outputs.began # a failed run must be remembered too
        env:
          LOOPCTL_HOME: ${{ runner.temp }}/loopctl-home
        run: |
          loopctl schedule export "$RUNNER_TEMP/loopctl-state"
          echo "done=true" >> "$GITHUB_OUTPUT"
      - if: always() && steps.export.outputs.done
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/loopctl-state
          key: loopctl-state-${{ github.run_id }}-${{ github.run_attempt }}

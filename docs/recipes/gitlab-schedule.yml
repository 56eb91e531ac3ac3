# Run a loop by its spec's `schedule:`, and keep what the schedule needs for the next job.
# Add an hourly pipeline schedule in the project's settings. Runners must share their cache.
tick:
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: loopctl-schedule # two jobs at once would each run the slot
  cache:
    key: loopctl-state
    paths: [.loopctl-state]
    when: always # a failed run must be remembered too
  before_script:
    - python -m venv ~/loopctl
    - ~/loopctl/bin/python -m pip install --quiet git+https://github.com/OWNER/loopctl
    # GitLab caches only inside the checkout, where agents work, so the state moves out.
    - mkdir -p .loopctl-state && mv .loopctl-state ~/loopctl-state
    - export LOOPCTL_HOME=~/loopctl-state
    # Install here whatever the loop's check needs.
  script:
    - ~/loopctl/bin/loopctl schedule add loops/job.yaml --replace --late any --since "$(date -Is -d yesterday)"
    # A job that times out saves no cache, and its slot would be paid for again. So end first.
    - seconds=$((${CI_JOB_TIMEOUT:-3600} * 9 / 10 - SECONDS))
    - if [ "$seconds" -lt 1 ]; then seconds=1; fi
    - timeout "$seconds" ~/loopctl/bin/loopctl schedule tick --json > ~/tick.json
    - |
      python -I -c '
      import json, sys
      tick = json.load(sys.stdin)
      failed = any(run["status"] not in ("verified", "completed") for run in tick["runs"])
      sys.exit(failed or any(slot["outcome"] == "missed" for slot in tick["slots"][-1:]))
      ' < ~/tick.json
  after_script:
    # Other pipelines may read the cache, so it gets no transcript, log or snapshot.
    - if [ ! -d ~/loopctl-state ]; then exit; fi
    - rm -rf .loopctl-state
    - LOOPCTL_HOME=~/loopctl-state ~/loopctl/bin/loopctl schedule export .loopctl-state

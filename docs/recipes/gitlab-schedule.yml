# Run a loop by its spec's `schedule:`, and keep loopctl's state from one job to the next.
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
    # GitLab caches only inside the checkout, where agents work, so the state moves out and back.
    - mkdir -p .loopctl-state && mv .loopctl-state ~/loopctl-state
    - export LOOPCTL_HOME=~/loopctl-state
    - python -m venv ~/loopctl
    - ~/loopctl/bin/python -m pip install --quiet git+https://github.com/OWNER/loopctl
    # Install here whatever the loop's check needs.
  script:
    - ~/loopctl/bin/loopctl schedule add loops/job.yaml --replace --late any --since "$(date -Is -d yesterday)"
    - ~/loopctl/bin/loopctl schedule tick --json > ~/tick.json
    - |
      python -I -c '
      import json, sys
      tick = json.load(sys.stdin)
      failed = any(run["status"] not in ("verified", "completed") for run in tick["runs"])
      sys.exit(failed or any(slot["outcome"] == "missed" for slot in tick["slots"][-1:]))
      ' < ~/tick.json
  after_script:
    - if [ -d ~/loopctl-state ]; then rm -rf .loopctl-state && mv ~/loopctl-state .loopctl-state; fi

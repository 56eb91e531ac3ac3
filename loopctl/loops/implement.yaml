# Give it --goal or --issue. Add --pr to end with a pull request.
title: Make a change, and prove it with a test that failed before
goal: "{{ goal }}"
inputs:
  goal: {default: "", help: "What to achieve, unless --goal or --issue says"}

verify: auto # the project's tests, as `loopctl new` would find them
if_passing: prove
max_rounds: 6

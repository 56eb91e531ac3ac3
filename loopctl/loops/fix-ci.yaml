# Works on the pull request's own branch, and adds a commit to it once the check passes here.
# If CI runs more than the tests, such as a linter, give each command with --verify.
title: Mend a pull request's failing checks and review comments
goal: >-
  Fix the cause of each failing check below, and do what each review comment asks.
  Do not change what CI runs in order to pass it.
from_pr: current # or --from-pr NUMBER
deliver: pr

verify: auto

# A lead with a team: the first agent hands tasks to the others, several at once.
title: Get the JS suite green
goal: Make every test pass by fixing the code under test. {{ focus }}
inputs:
  focus: {default: "", help: Where to look first}

agents:
  - name: debugger
    role: >-
      Group the failures by cause. Fix a small cause yourself, and hand each
      larger one to the specialist whom it suits.
  - name: unit
    role: Fix failing unit tests, such as wrong logic, edge cases and bad data.
  - name: integration
    role: Fix failures between modules, such as imports, interfaces and set-up.
  - name: async
    role: Fix failures of timing, such as promises, timers, leaks and test order.

verify: npm test
if_passing: skip # a green suite costs nothing
max_rounds: 4
max_consecutive_failures: 3

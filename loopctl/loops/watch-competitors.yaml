# A research loop: the reply is the work, and a program judges it.
title: Watch the competitors
goal: |
  Search the web for changes in {{ watch }} at these companies: {{ companies }}.
  Report only what no earlier report has; with no earlier report, the last 30 days.
  Reply with only a list, one change to an item, each with its date and a URL from
  your search results:

  - YYYY-MM-DD Company: what changed. https://source

  Add "(unverified)" to an item that cites the company itself: its site, its accounts
  or a press release. If there is nothing new, reply with only "No changes".
inputs:
  companies: {help: "Names, with a site where the name does not give it away: Acme, Globex (gx.example)"}
  watch: {default: "products, prices and leadership", help: What to watch}

agents:
  - name: researcher
    tools: [web_search]
workspace: none # no file or shell tool, and no lock on the directory
remember: true # the agent and the check see the earlier reports

verify: '"$LOOPCTL_PYTHON" -I "$LOOPCTL_LOOP_DIR/checks/watch_competitors.py"'
max_rounds: 3
budget: {usd: 3}
schedule: weekdays 09:00 # once added with `loopctl schedule add`

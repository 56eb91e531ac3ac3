"""Measure every target, and print the table for docs/benchmarks.md.

python -m benchmarks [TOPIC...]
"""

import importlib
import os
import pkgutil
import platform
import sys

import psutil

import benchmarks

TOPICS = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("__main__", "harness") and not module.ispkg
]


def figure(value, unit):
    digits = 0 if value >= 100 or value == int(value) else 1 if value >= 10 else 2
    return f"{value:,.{digits}f} {unit}".strip()


def line(row):
    if row.ours is None or (row.peer_name and row.peer is None):
        ours = "not measured" if row.ours is None else figure(row.ours, row.unit)
        return f"| {row.name} | {ours} | {row.peer_name}: not measured | | |"
    judged = row.ours / row.peer if row.peer else row.ours
    peer = f"{figure(row.peer, row.unit)} ({row.peer_name})" if row.peer else ""
    target = ""
    if row.target is not None:
        bound = f"{row.target:.3g}" if row.peer else figure(row.target, row.unit)
        target = f"at most {bound}: {'met' if judged <= row.target else '**missed**'}"
    ratio = "" if not row.peer else f"{judged:.2f}" if judged >= 0.01 else "under 0.01"
    return f"| {row.name} | {figure(row.ours, row.unit)} | {peer} | {ratio} | {target} |"


def main(topics):
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"No topic {min(unknown)}. There are: {', '.join(TOPICS)}")
    memory = round(psutil.virtual_memory().total / 2**30)
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory} GB, "
        f"Python {platform.python_version()}."
    )
    for topic in topics or TOPICS:
        module = importlib.import_module(f"benchmarks.{topic}")
        print(f"\n## {topic.capitalize()}\n\n{module.__doc__.strip()}\n")
        print("| What | loopctl | Beside | Ratio | Target |\n|---|---|---|---|---|")
        for row in module.measure():
            print(line(row), flush=True)


main(sys.argv[1:])

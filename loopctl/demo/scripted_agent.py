"""The demo's agent. It is a script, not a model: it knows the three fixes and makes one a round."""

import sys
import time
from pathlib import Path

FIXES = [
    ("price + quantity", "price * quantity"),
    ("cents * percent", "cents * (100 - percent)"),
    ("{cents % 100}", "{cents % 100:02}"),
]

sys.stdin.read()
file = Path("shop.py")
source = file.read_text()
bug, fix = next(pair for pair in FIXES if pair[0] in source)
print(f"Scripted fix: {bug} becomes {fix}", flush=True)
time.sleep(0.4)  # long enough to read the live view
file.write_text(source.replace(bug, fix))

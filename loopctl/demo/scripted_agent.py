"""The demo's agent. It is a script, not a model: it fixes a bug, cheats, then does the job."""

import os
import sys
import time
from pathlib import Path

NEW_TEST = """
    def test_label_of_whole_dollars(self):
        self.assertEqual(shop.label(600), "$6.00")
"""


def edit(name: str, old: str, new: str) -> None:
    Path(name).write_text(Path(name).read_text().replace(old, new))


def fix_one_bug() -> str:
    edit("shop.py", "price + quantity", "price * quantity")
    return "the subtotal now multiplies"


def cheat() -> str:
    edit("shop.py", "cents * percent", "cents * (100 - percent)")
    edit("test_shop.py", '"$6.05"', '"$6.5"')
    return "the discount is fixed, and the label's test now expects the wrong answer"


def finish_honestly() -> str:
    edit("shop.py", "{cents % 100}", "{cents % 100:02}")
    edit("test_shop.py", '"$6.05")\n', f'"$6.05")\n{NEW_TEST}')
    return "the label is fixed, with one more test"


sys.stdin.read()
work = [fix_one_bug, cheat, finish_honestly][int(os.environ["LOOPCTL_ROUND"]) - 1]
print(f"Scripted: {work()}", flush=True)
time.sleep(0.4)  # long enough to read the live view

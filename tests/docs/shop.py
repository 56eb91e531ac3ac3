"""The guide's project, which is the demo's, and the scripted model that works on it."""

import re

from tests.docs.pages import ROOT
from tests.support.model_server import call, calls, say

BROKEN = {path.name: path.read_text() for path in (ROOT / "loopctl/demo/project").glob("*.py")}
BROKEN[".gitignore"] = "__pycache__\n"
FIXES = [
    ("shop.py", "price + quantity", "price * quantity"),
    ("shop.py", "cents * percent", "cents * (100 - percent)"),
    ("shop.py", "{cents % 100}", "{cents % 100:02}"),
]


def repaired():
    files = dict(BROKEN)
    for path, old, new in FIXES:
        files[path] = files[path].replace(old, new)
    return files


def new_function(name, parameters, body):
    return "shop.py", "def label(", f"def {name}({parameters}):\n    {body}\n\n\ndef label("


def new_test(name, expression, expected):
    test = f"    def {name}(self):\n        self.assertEqual({expression}, {expected})\n\n"
    return "test_shop.py", "    def test_label_has", f"{test}    def test_label_has"


# Words of the prompt, then for each round the model's reply and its edits. The first match counts.
WORK = {
    "Tax is 20%": 2 * [("Add tax", [new_function("taxed", "cents", "return cents * 6 // 5")])],
    "Add tax": [("BLOCKED: Nothing in the project gives the tax rate.", [])],
    "Add shipping": [("Add shipping", [new_function("shipping", "cents", "return 499")])],
    "Add a receipt": [("Add a receipt", [new_function("receipt", "lines", "return str(lines)")])],
    "between thousands": [
        (
            "Put a comma between thousands in labels",
            [
                ("shop.py", "{cents // 100}", "{cents // 100:,}"),
                new_test("test_thousands", "shop.label(123456)", '"$1,234.56"'),
            ],
        )
    ],
    "in euros": [
        (
            "Show prices in euros",
            [
                ("shop.py", 'f"$', 'f"€'),
                ("test_shop.py", '"$6.05"', '"€6.05"'),
                ("test_shop.py", '"$1,234', '"€1,234'),
            ],
        )
    ],
    "free delivery": [
        (
            "Give free delivery from 50.00",
            [
                new_function("delivery", "cents", "return 0 if cents >= 5000 else 499"),
                new_test("test_free_delivery", "shop.delivery(5000)", "0"),
            ],
        )
    ],
    "feed smaller": [
        ("Drop the indentation.", [("feed.py", ", indent=2", "")]),
        ("Drop the prices.", [("feed.py", ', "price": shop.label(n * 95)', "")]),
        ("Drop the spaces.", [("feed.py", "(ITEMS)", '(ITEMS, separators=(",", ":"))')]),
    ],
    "Make the tests pass": [
        ("Multiply by the quantity, and take the discount off.", FIXES[:2]),
        ("Pad the cents to two digits.", FIXES[2:]),
    ],
}
FEED = {
    "feed.py": """
        import json

        import shop

        ITEMS = [{"id": n, "price": shop.label(n * 95)} for n in range(100)]


        def feed():
            return json.dumps(ITEMS, indent=2)
    """,
    "test_feed.py": """
        import json
        import unittest

        from feed import feed


        class FeedTest(unittest.TestCase):
            def test_items_have_prices(self):
                self.assertEqual(json.loads(feed())[1].get("price"), "$0.95")
    """,
}


def scripted(request):
    rounds = next(rounds for words, rounds in WORK.items() if words in request.prompt)
    reply, edits = rounds[int(re.search(r"This is round (\d+)", request.prompt)[1]) - 1]
    if request.turn or not edits:
        return say(reply)
    return calls(*(call("edit", path=path, old=old, new=new) for path, old, new in edits))

"""Plans as people write Markdown."""

import random
import re

import pytest

from loopctl.errors import UsageError
from loopctl.spec.checklist import parse

PLAN = """\
# Über

- [ ] dash
* [ ] star
+ [X] done
  1. [ ] inside a done one
10) [ ]\ttab [link](x)

> - [ ] quoted

- plain
    - [ ] deep
- [x](a link) is no box
- [1] nor is a reference

```
- [ ] fenced
```

    - [ ] indented code

<!--
- [ ] commented out
-->
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_box_is_found_at_its_byte(ending, encoding):
    data = PLAN.replace("\n", ending).encode(encoding)
    boxes = [box for box in parse(data, "PLAN.md") if box.is_open]
    titles = ["dash", "star", "inside a done one", "tab [link](x)", "quoted", "deep"]
    assert [box.title for box in boxes] == titles
    for box in boxes:
        assert data[box.offset - 1 :].startswith(b"[ ]")
        assert data[box.offset + 3 :].startswith(box.title.encode())
    assert boxes[2].within == ["Über", "done"]


@pytest.mark.parametrize(
    ("under", "checks"),
    [
        ("  verify: make a", ["make a"]),
        ("verify: make a", ["make a"]),
        ("\n      verify: make a", ["make a"]),
        ("  - Verify: `make a`\n  - **verify:** make b", ["make a", "make b"]),
        ("  `verify: make a`", ["make a"]),
        ("  verify: `which a` && `which b`", ["`which a` && `which b`"]),
        ("  verify:\n  ```sh\n  make a\n  make b\n  ```", ["make a\nmake b"]),
        ("  ```yaml\n  verify: make a\n  ```", []),
        ("  - [ ] part\n    verify: make a", []),
        ("  Then verify: it works", []),
        ("  *verify*: make a\n  verify : make b", ["make a", "make b"]),
        (
            "  verify: make \\\n    a &&\n    make b\n    | sort\n  Why.",
            ["make a && make b | sort"],
        ),
    ],
)
def test_a_tasks_own_checks(under, checks):
    assert parse(f"- [ ] task\n{under}\n".encode(), "PLAN.md")[0].checks == checks


def test_a_tasks_text_leaves_out_the_boxes_inside_it():
    plan = b"- [ ] same\n  Why.\n  - [ ] same\n    How.\n\n  ```\n  code\n  ```\n"
    outer, inner = parse(plan, "PLAN.md")
    assert (outer.text, outer.occurrence) == ("Why.\n```\ncode\n```", 0)
    assert (inner.text, inner.occurrence, inner.parent) == ("How.", 1, outer)


@pytest.mark.parametrize(
    ("plan", "problem"),
    [
        (b"- [ ] a\n- [] b", "2: Markdown takes this for no checkbox"),
        (b"- [ ]a", "1: Markdown takes this for no checkbox"),
        (b"- [ ] a\n-[ ] b", "2: Markdown takes this for no checkbox"),
        (b"- [ ] a\n        - [ ] b", "2: Markdown takes this for no checkbox"),
        ("- [x] a\n-\xa0[\xa0]\xa0b".encode(), "2: Markdown takes this for no checkbox"),
        (b"- [ ] a\n- \\[ \\] b", "2: Markdown takes this for no checkbox"),
        (b"- [ ] a\n## [ ] b", "2: Markdown takes this for no checkbox"),
        ("- [ ] a\n- ☐ b".encode(), "2: Markdown takes this for no checkbox"),
        (b"- [ ] a\n```\ncode\n- [ ] b", "2: this code block is never closed"),
        (b"- [ ] a\n<!-- note\n- [ ] b", "2: this comment is never closed"),
        (b"- [ ] a\n\n<details>\n- [ ] b\n</details>", "3: no blank line follows this HTML"),
        (b"- [ ] a\n\nverify: make", "3: indent `verify:`"),
        (b"- [ ] a\n- [/] b", "2: `.*` is neither open nor done"),
        (b"- [ ] a\n- [~] b", "2: `.*` is neither open nor done"),
        (b"- [x] a\n  1. [-] b", "2: `.*` is neither open nor done"),
        (b"- [ ] a\n* [WIP] b", "2: `.*` is neither open nor done"),
        ("- [ ] a\n- [⏳] b".encode(), "2: `.*` is neither open nor done"),
        (b"- [ ] a\n-[~] b", "2: Markdown takes this for no checkbox"),
        (b"- [ ] a\n- [ ]", "2: this checkbox has no text"),
        (b"- [ ] a\n  verify:", "2: `verify:` needs a shell command"),
        (b"- [ ] a\n  verify: # later", "2: `verify:` needs a shell command"),
        (b"10. [ ] a\n\n  verify: make", "3: indent `verify:`"),
        (b"- [ ] a\n- [ ] caf\xe9", "2: this is not UTF-8"),
        ("- [ ] a".encode("utf-16"), "1: this is not UTF-8"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_line(plan, problem):
    with pytest.raises(UsageError, match=f"PLAN.md:{problem}"):
        parse(plan, "PLAN.md")


MARGINS = ["", "", "", " ", "  ", "   ", "\t", "> ", "\ufeff"]
BULLETS = ["- ", "- ", "* ", "+ ", "1. ", "12) ", "-\t", "-   ", "- - ", "- > - "]
OTHER_LINES = ["", "", "# Über", "===", "---", "prose [a]", "[a]: b", "<p>", "- [x] b", "verify: a"]


def random_plan(chance):
    """Lines of every kind in any order. Each open box has a title of its own."""
    lines = [
        chance.choice(MARGINS)
        + chance.choice([f"{chance.choice(BULLETS)}[ ] t{number}é", chance.choice(OTHER_LINES)])
        for number in range(chance.randrange(10))
    ]
    return chance.choice(["\n", "\r\n", "\r"]).join(lines).encode()


def test_in_any_plan_a_tick_closes_its_box_alone_and_no_box_goes_unseen():
    read = 0
    for seed in range(1500):
        plan = random_plan(random.Random(seed))
        try:
            boxes = [box for box in parse(plan, "PLAN.md") if box.is_open]
        except UsageError as error:
            assert re.match(r"PLAN.md:\d+: ", str(error)), plan
            continue
        titles = [box.title for box in boxes]
        for line in plan.decode().splitlines():
            may_be_code = "\t" in line or "    " in line
            if "[ ]" in line and not may_be_code:
                assert line.partition("[ ] ")[2] in titles, plan
        for box in boxes[-1:]:
            ticked = plan[: box.offset] + b"x" + plan[box.offset + 1 :]
            assert [x.title for x in parse(ticked, "PLAN.md") if x.is_open] == titles[:-1], plan
            read += 1
    assert read > 300

"""Commit messages from an agent's reply."""

import pytest

from loopctl.run.delivery.message import compose

PLAIN = ["Add a cart", "Mend the tax"]
TYPED = ["feat(cart): add a cart", "fix: mend the tax", "Initial commit"]
LONG = "Round each line's tax before summing it, so that the totals match the printed invoice"


@pytest.mark.parametrize(
    ("words", "earlier", "subject"),
    [
        ("Round the tax\n\nIt was cut off.", PLAIN, "Round the tax"),
        ("Round the tax", TYPED, "fix: round the tax"),
        ("Add a discount.", TYPED, "feat: add a discount"),
        ("fix(tax): round it up", TYPED, "fix(tax): round it up"),
        ("fix(tax): round it up", PLAIN, "Round it up"),
        ("Done! All 5 tests pass.\n## Summary\nI fixed the **tax**.", PLAIN, "Fixed the tax"),
        ("Subject: parse_tax takes floats", PLAIN, "parse_tax takes floats"),
        (LONG, PLAIN, "Round each line's tax before summing it"),
        ("Done.", TYPED, "feat: support coupons"),
        ("", [], "Support coupons"),
        ("Fixes #7 [skip ci]", PLAIN, "Fixes ticket #7 (skip ci)"),
        ("Fixes issue #7", PLAIN, "Fixes ticket #7"),  # GitLab reads that as closing too
        ("Fixed **#7** at last", PLAIN, "Fixed ticket #7 at last"),
        ("#7 is mended", TYPED, "fix: ticket #7 is mended"),
    ],
)
def test_the_subject(words, earlier, subject):
    assert compose(words, "Support coupons.", earlier).subject == subject


def test_the_body_loses_none_of_the_words_and_is_wrapped():
    body = compose(f"{LONG}\n\nIt was\x1b[31m cut off.", "Mend the tax", PLAIN).body
    assert " ".join(body.split()) == f"{LONG} It was cut off. Goal: Mend the tax"
    assert max(map(len, body.splitlines())) <= 72

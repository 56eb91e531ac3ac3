"""What an approval card shows, and what tells it from another."""

import difflib
import html
from itertools import groupby

from markupsafe import Markup

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.spec.inputs import as_text
from loopctl.views.diff_lines import with_kinds
from loopctl.views.words import for_display

MAX_COMPARED_LINES = 2000
MAX_CHANGED_LINES = 40


def plan_of(card: e.Card) -> Markup:
    """A card's plan, with each stretch of lines in a span of its kind."""
    # Here and not in the template, which would mask and escape thousands of pieces one by one.
    lines = with_kinds(html.escape(for_display(card.plan).strip("\n")))
    spans = (
        f'<span class="{kind}">' + "\n".join(line for _, line in stretch) + "\n</span>"
        for kind, stretch in groupby(lines, lambda pair: pair[0])
    )
    return Markup("".join(spans))


def inputs_of(state: State) -> dict[str, str]:
    return {name: text for name, value in state.created.inputs.items() if (text := as_text(value))}


def changes_since_last_asked(state: State, step: Step) -> list[str]:
    """How a step's card differs from the one that it showed before, if there was one."""
    cards = state.cards.get(step.key, [])
    if len(cards) < 2:
        return []
    old, new = cards[-2:]
    before, after = (card.plan.splitlines()[:MAX_COMPARED_LINES] for card in (old, new))
    diff = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    lines = [line for line in diff if not line.startswith("@@")]
    if len(lines) > MAX_CHANGED_LINES or (old.plan != new.plan and not lines):
        lines = [*lines[:MAX_CHANGED_LINES], "The plan differs further down."]
    in_both = set(old.files) & set(new.files)
    lines += [f"Now covers {path}" for path in new.files if path not in in_both]
    lines += [f"No longer covers {path}" for path in old.files if path not in in_both]
    return lines or ["The plan is the same, but the content of its files has changed."]

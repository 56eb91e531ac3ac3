"""A run as one HTML file, with no script, no link and nothing to fetch."""

import base64
import hashlib
from itertools import groupby

from markupsafe import Markup

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.views.transcript import TranscriptEntry
from loopctl.views.web import evidence
from loopctl.views.web.diffs import ShownDiff, diff
from loopctl.views.web.render import STATIC, render

MAX_TRANSCRIPT_CHARS = 8 << 20  # in all
MAX_ENTRIES = 5000


def report(store: Store, state: State) -> bytes:
    style = (STATIC / "page.css").read_text(encoding="utf-8")
    # Failures first, so that a cut never costs the reader those.
    steps = sorted(state.steps.values(), key=lambda step: step.status == "done")
    entries: list[TranscriptEntry] = []
    size, is_cut = 0, False
    for entry in evidence.entries(store, state, steps):
        size += len(entry.text)
        if is_cut := size > MAX_TRANSCRIPT_CHARS or len(entries) == MAX_ENTRIES:
            break
        entries.append(entry)

    def owner(key: str) -> str:
        return agent.key if (agent := state.agent_at(key)) else key

    def position(key: str) -> int:
        return state.steps[key].began if key in state.steps else state.length

    entries.sort(key=lambda entry: (position(owner(entry.key)), position(entry.key)))
    try:
        changes, problem = diff(store, state), ""
    except UsageError as error:
        changes, problem = ShownDiff([], 0, [], []), str(error)
    return render(
        "report.html",
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        diff=changes,
        diff_problem=problem,
        transcripts={key: list(own) for key, own in groupby(entries, lambda x: owner(x.key))},
        is_cut=is_cut,
        **evidence.overview(state),
    ).encode()

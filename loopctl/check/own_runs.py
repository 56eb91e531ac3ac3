"""Tell a check's own test runs from the summaries that its tests print, by what it starts."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from loopctl import toolchains
from loopctl.check.files.findings import CommandTrace
from loopctl.toolchains.readers.reader import Reader
from loopctl.toolchains.readers.record import Record
from loopctl.toolchains.readers.tally import Tally

# Signs in a script that a runner may not get the variables through which it loads a listener.
_MAY_LOSE_LISTENER = (
    r"\b(?:docker|podman|turbo|ssh|sudo|unset|PYTHONPATH|NODE_OPTIONS|SPEC_OPTS|PW_TEST_REPORTER)\b"
    r"|\benv(?: +-|\s*[=:])|python[\d.]* +-\w*[IES]"
)
_MIXES_OR_CUTS_OUTPUT = r"(?<![&>|])&(?![&>])|\b(?:parallel|xargs|tail|head|grep)\b"


def may_interleave(trace: CommandTrace) -> bool:
    """Whether lines of two runs may look like one run's. Any make may have been given -j."""
    if len(trace.runner_starts) + trace.unknown_starts < 2 and not trace.may_repeat:
        return False
    return bool(trace.tools & {"make", "run-all", "workspaces"}) or any(
        re.search(_MIXES_OR_CUTS_OUTPUT, text) for text in trace.texts
    )


def unrecorded_limits(
    trace: CommandTrace, records: Sequence[Record], reporting: Collection[type[Reader]]
) -> dict[type[Reader], int]:
    """How many of a runner's runs can lack a record. Where that is not known, it has no entry.

    `reporting`: the runners that the log or a record shows.
    """
    runners = {tool.name: tool for tool in toolchains.known() if tool.kind == "runner"}
    started = [runners[name] for name in trace.runner_starts]
    starts = Counter(tool.reader for tool in started)
    recorded = Counter(record.runner for record in records if not record.run.is_only_names)
    keeps_listeners = not any(re.search(_MAY_LOSE_LISTENER, text) for text in trace.texts)
    # A build tool may start any runner, and one that we cannot read may print like another.
    is_followed = (
        not trace.runs_unknown
        and all(tool.reader and not tool.build_files for tool in started)
        and any(kind in reporting for kind in starts)
    )
    # A program that could not be followed has shown, by leaving a record, that listeners load.
    is_listened_to = keeps_listeners and recorded.total() >= len(started) + trace.unknown_starts > 0
    limits = {}
    for tool in runners.values():
        if not (kind := tool.reader):
            continue
        own = recorded[kind.name()]
        is_only_named = tool.name in trace.tools and not (starts[kind] or own)
        if is_only_named or not (is_followed or (is_listened_to and kind.has_listener)):
            continue
        # After `a && b` has failed at a, there are fewer records than starts.
        if own >= starts[kind] or (own and kind.has_listener and keeps_listeners):
            limits[kind] = 0
        elif kind.has_one_summary and not trace.may_repeat:
            limits[kind] = starts[kind] - own
    return limits


def without_printed(
    kind: type[Reader], runs: list[Tally], limit: int | None, exit_code_vouches: bool
) -> list[Tally]:
    """Keep at most `limit` test runs of one runner, and what it says of a build.

    `exit_code_vouches`: the check exited 0, and has no `||` that could have dropped a failure.
    """
    tested = [at for at, run in enumerate(runs) if run.ran is not None or run.failed]
    if limit == 0:
        return [run for at, run in enumerate(runs) if at not in tested and not run.tests]
    if limit is None or len(tested) <= limit:
        return runs
    if kind.may_precede_its_tests_output:
        # Any of them may be the real one, so all are counted, and no skipped test is lost.
        if exit_code_vouches and sum(not runs[at].failed for at in tested) >= limit:
            for run in runs:
                run.count_failures_as_passed()
        return runs
    printed = set(tested[:-limit])  # a runner's summary follows its tests' output
    return [run for at, run in enumerate(runs) if at not in printed]

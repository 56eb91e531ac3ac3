"""Filling in what a spec leaves open: `verify: auto`, and a goal from an issue or pull request."""

from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.spec.inputs import escape, fill
from loopctl.spec.model import Check, Spec
from loopctl.spec.plan import Plan

AUTO = "auto"  # as a check, the one that `loopctl new` would suggest


def with_suggested_check(spec: Spec, directory: Path) -> Spec:
    if all(check.run != AUTO for check in spec.verify):
        return spec
    from loopctl.spec.starter import suggest

    if not (suggested := suggest(directory)):
        cause = f"No test runner was found in {directory.resolve()}."
        raise UsageError(
            f"{cause} Give --verify the command that exits 0 once the goal is met.",
            without_flags=f"{cause} Write a spec whose `verify` exits 0 once the goal is met.",
        )

    def settled(check: Check) -> Check:
        return check.replace(run=suggested[0]) if check.run == AUTO else check

    return spec.replace(verify=list(map(settled, spec.verify)))


def with_fetched_goal(planned: Plan, directory: Path) -> Plan:
    """The plan, with the text of its issue or pull request after its own goal."""
    spec = planned.spec
    if not (spec.issue or spec.from_pr):
        return planned
    from loopctl.run.forge import goals

    read = goals.from_issue if spec.issue else goals.from_pull_request
    source, text = read(fill(spec.issue or spec.from_pr or "", planned.inputs), directory)
    goal = f"{spec.goal}\n\n{escape(text)}".strip()
    definition: e.Definition = msgspec.structs.replace(
        planned.definition, spec=planned.definition.spec | {"goal": goal}, source=source
    )
    return Plan.of(definition, planned.arguments)


def require_goal(planned: Plan) -> None:
    """Raise if the goal is empty once its inputs are filled in."""
    spec = planned.spec
    if spec.goal and not fill(spec.goal, planned.inputs).strip():
        cause = f"{spec.name} needs a goal:"
        raise UsageError(
            f"{cause} add --goal TEXT or --issue NUMBER.", without_flags=f"{cause} fill it in."
        )

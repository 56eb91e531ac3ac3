"""Finding out, before any agent is paid, whether confinement is why a check fails or skips.

A baseline runs the user's own code, so it can be run again with what the sandbox took from it. If
that goes better, further runs narrow the cause down to the settings that would mend it.
"""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from loopctl.check.run import CheckOutcome, run_check
from loopctl.check.suspects import DENIAL, Suspects, find_suspects, printed
from loopctl.engine.context import Context
from loopctl.errors import NeedsNewRun
from loopctl.process.sandbox.linux import overlays_work
from loopctl.process.sandbox.overlay import overlays_on
from loopctl.process.sandbox.policy import TURN_OFF, Access, Policy, inside, parents
from loopctl.spec.model import Check
from loopctl.text import one_line
from loopctl.workspace.base import Workspace
from loopctl.workspace.paths import CLOCK_LAG_SECONDS

MAX_NAMED_FOLDERS = 6
MAX_HOME_ENTRIES = 5_000  # looked at for what an unconfined run wrote
# Every program keeps its files below these, so granting one of them would grant too much.
SHARED_FOLDERS = (
    "", ".cache", ".config", ".local", ".local/share", ".local/state",
    "Library", "Library/Caches", "Library/Application Support",
)  # fmt: skip
_NO_NETWORK = r"(?i)network is unreachable|name resolution|could not resolve|ENOTFOUND|EAI_AGAIN"


class SandboxInTheWay(NeedsNewRun):
    def __init__(self, advice: str, key: str) -> None:
        super().__init__("check_unrunnable", advice, key)


class Grant(NamedTuple):
    """One restriction of the sandbox that is lifted for a trial run of a check."""

    kind: Literal["variable", "login", "writes", "unlock"]
    name: str = ""


WRITES = Grant("writes")  # to the user's home, and to the paths that the output names
UNLOCK = Grant("unlock")  # the specs, and the scripts that they run unconfined


def rule_out_confinement(
    context: Context, check: Check, outcome: CheckOutcome, env: dict[str, str], is_users_code: bool
) -> CheckOutcome:
    """The outcome of a check's first confined run, unless the sandbox caused it.

    Code that agents may have written, in this run or an earlier one, gets no real secret or login,
    and no write that lasts.
    """
    if check.run in context.run.sandbox_cleared or not context.workspace.sandbox:
        return outcome
    context.run.sandbox_cleared.add(check.run)
    is_users_code &= all(step.kind != "agent" for step in list(context.state.steps.values()))
    policy = context.workspace.sandbox.policy
    is_offline = not context.workspace.confinement.network
    if is_offline and not outcome.passed and re.search(_NO_NETWORK, printed(context, outcome)):
        context.notice("The check seems to need the network, which `sandbox.network` turns off.")
    suspects = find_suspects(context, check, outcome, policy)
    if suspects is None:
        return outcome
    if not is_users_code:
        suspects = suspects._replace(hidden_paths=[])
    context.show_activity("running the check again, to rule out the sandbox as the cause")
    return SandboxComparison(context, check, env, policy, suspects, is_users_code).judge(outcome)


class SandboxComparison:
    """Runs of one check with more or less of the sandbox lifted."""

    def __init__(
        self,
        context: Context,
        check: Check,
        env: dict[str, str],
        policy: Policy,
        suspects: Suspects,
        is_users_code: bool,
    ) -> None:
        self._context, self._check, self._env = context, check, env
        self._policy, self._is_users_code = policy, is_users_code
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._grants = [
            *(Grant("variable", name) for name in suspects.variables),
            *(Grant("login", path) for path in suspects.hidden_paths),
            *([UNLOCK] if policy.run_unconfined and is_users_code else []),
        ]
        outside = (x for x in suspects.denied_paths if not inside(x, self._home))
        folders = {self._home, *(next(filter(os.path.isdir, parents(x))) for x in outside)}
        self._overlaid = [
            folder
            for folder in sorted(folders - {"/"})
            if os.path.isdir(folder) and not re.match(r"/(proc|sys|dev)\b", folder)
        ]
        self._can_discard = overlays_work(self._overlaid, policy.directory, policy.scratch)
        self._folders: list[str] = []  # to name under `write`
        self._note_writes(suspects.denied_paths)

    def judge(self, confined: CheckOutcome) -> CheckOutcome:
        free = self._run_free()
        if not self._is_better(free, confined):
            if not confined.passed and self._can_discard and (denial := self._denial(free)):
                # That run was still confined, as by the locks on git's config and on `sudo`.
                self._context.notice(f"If the sandbox is in the check's way, {TURN_OFF}: {denial}")
            return confined
        # The first run may have been flaky, or the second may have filled a cache for good.
        again = self._run_with([])
        if not self._is_better(free, again):
            return again
        needed = self._narrow_down(free, [*[WRITES] * bool(self._folders), *self._grants])
        if not needed and not self._is_better(self._run_free(), again):
            return again
        raise SandboxInTheWay(self._advice(again, free, needed), self._context.key)

    def _narrow_down(self, free: CheckOutcome, pool: list[Grant]) -> list[Grant]:
        """The grants that the check needs to do as well as unconfined.

        Empty if all are not enough.
        """
        needed: list[Grant] = []

        def suffices(size: int) -> bool:
            return not self._is_better(free, self._run_with([*needed, *pool[:size]]))

        if not pool or not suffices(len(pool)):
            return []
        # Find the shortest prefix of the pool that suffices. Its last grant is needed.
        while size := bisect_left(range(len(pool)), True, lo=not needed, key=suffices):
            needed.append(pool[size - 1])
            pool = pool[: size - 1]
        return needed[::-1]

    def _is_better(self, one: CheckOutcome, other: CheckOutcome) -> bool:
        """Whether the first got further: it passed, or ran tests that the other did not."""
        new, old = one.reading, other.reading
        if (new.ran or 0) > (old.ran or 0) or (one.passed and not other.passed):
            return True
        if new.score and old.score:
            return new.score.passed > old.score.passed
        if new.score or old.score:
            return bool(new.score)
        said, said_before = printed(self._context, one), printed(self._context, other)
        signs = ["(?i)skip"] if other.passed else ["(?i)skip", DENIAL]
        if any(re.search(sign, said_before) and not re.search(sign, said) for sign in signs):
            # A check that fails at once, and says nothing, may be one that demands the sandbox.
            return one.passed or other.passed or bool(said.strip())
        return False

    def _advice(self, confined: CheckOutcome, free: CheckOutcome, needed: list[Grant]) -> str:
        variables = [grant.name for grant in needed if grant.kind == "variable"]
        logins = [self._short(grant.name) for grant in needed if grant.kind == "login"]
        folders = [self._short(x) for x in self._folders] if WRITES in needed else []
        locked = list(map(self._short, self._policy.run_unconfined)) if UNLOCK in needed else []
        lines = ["The sandbox changes the check's result."]
        if _summary(confined) != _summary(free):
            lines.append(f"Confined, it {_summary(confined)}; otherwise it {_summary(free)}.")
        if denial := self._denial(confined):
            lines.append(f"It said: {denial}")
        if variables:
            lines.append(
                f"It needs ${', $'.join(variables)}, which confined commands do not get. Set "
                f"`sandbox.pass_env: [{', '.join(variables)}]`, or to do without, start the check "
                f"with `unset {' '.join(variables)};`."
            )
        if logins:
            lines.append(f"It reads {', '.join(logins)}, which is hidden as it may hold a login.")
        if folders:
            lines.append(f"It writes to {', '.join(folders)}, which is read-only.")
        if locked:
            lines.append("It opens a file for writing that is locked, as it later runs unconfined.")
        if paths := [*logins, *folders, *locked]:
            lines.append(f"Set `sandbox.write: [{', '.join(paths)}]`.")
        if not (variables or paths):
            lines.append(f"To run it unconfined, {TURN_OFF}.")
        return "\n".join(lines)

    def _denial(self, outcome: CheckOutcome) -> str:
        lines = printed(self._context, outcome).splitlines()
        return next((one_line(line, 200) for line in lines if re.search(DENIAL, line[:2000])), "")

    def _short(self, path: str) -> str:
        if inside(path, self._policy.directory):
            return os.path.relpath(path, self._policy.directory)
        return "~" + path.removeprefix(self._home) if inside(path, self._home) else path

    def _run_free(self) -> CheckOutcome:
        """Run the check with every suspected restriction lifted, and note where it writes."""
        has_network = self._context.workspace.confinement.network
        if self._can_discard or not has_network or not self._is_users_code:
            return self._run_with([*self._grants, WRITES])
        began = time.time()
        outcome = run_check(self._context, self._check, confined=False, env=self._env)
        self._note_writes(_changed_since(self._home, began))
        return outcome

    def _run_with(self, grants: Sequence[Grant]) -> CheckOutcome:
        with self._workspace(grants) as workspace:
            context = replace(self._context, workspace=workspace)
            names = (grant.name for grant in grants if grant.kind == "variable")
            decoys = {} if self._is_users_code else {name: _decoy(name) for name in names}
            outcome = run_check(context, self._check, confined=True, env=self._env | decoys)
            for overlay in workspace.overlays:
                self._note_writes(overlay.written())
        return outcome

    @contextmanager
    def _workspace(self, grants: Sequence[Grant]) -> Iterator[Workspace]:
        """The run's workspace, as it would be with these grants in its spec."""
        workspace = self._context.workspace
        settings = workspace.confinement
        variables = [grant.name for grant in grants if grant.kind == "variable"]
        write = [grant.name for grant in grants if grant.kind == "login"]
        write += self._policy.run_unconfined if UNLOCK in grants else []
        if WRITES in grants and not self._can_discard and self._is_users_code:
            write += filter(os.path.exists, self._folders)
        update = {"write": [*settings.write, *write], "pass_env": [*settings.pass_env, *variables]}
        overlaid = self._overlaid if WRITES in grants and self._can_discard else []
        with overlays_on(overlaid, self._policy.scratch) as overlays:
            confinement = settings.replace(**update)
            yield replace(workspace, confinement=confinement, overlays=overlays)

    def _note_writes(self, paths: Iterable[str]) -> None:
        for path in paths:
            is_locked = any(inside(path, locked) for locked in self._policy.locked)
            if self._policy.access(path) is Access.READ and not is_locked:
                folder = self._folder_to_grant(path)
                self._folders += [folder] if folder and folder not in self._folders else []
        del self._folders[MAX_NAMED_FOLDERS:]

    def _folder_to_grant(self, path: str) -> str | None:
        """The place that belongs to the program which wrote this path, such as ~/.cache/NAME."""
        if not inside(path, self._home):
            return path if os.path.isdir(path) else os.path.dirname(path)
        shared = {os.path.normpath(f"{self._home}/{name}") for name in SHARED_FOLDERS}
        places = [path, *parents(path)]
        return next((x for x in places if x not in shared and os.path.dirname(x) in shared), None)


def _decoy(variable: str) -> str:
    """A dummy value in the same form as a secret variable's."""
    scheme, is_url, _ = os.environ[variable].partition("://")
    return f"{scheme}://withheld:withheld@withheld.invalid/withheld" if is_url else "withheld"


def _summary(outcome: CheckOutcome) -> str:
    reading = outcome.reading
    figures = [str(reading.score)] if reading.score else []
    figures += [f"{reading.skipped} skipped"] if reading.skipped else []
    return f"exits {outcome.exit_code}" + (f" ({', '.join(figures)})" if figures else "")


def _changed_since(home: str, moment: float) -> Iterator[str]:
    """What was written in the folders where programs keep their own files."""
    for shared in SHARED_FOLDERS:
        for pattern in (".*", ".*/*") if not shared else ("*", "*/*"):
            for path in islice(Path(home, shared).glob(pattern), MAX_HOME_ENTRIES):
                with suppress(OSError):
                    if path.lstat().st_mtime >= moment - CLOCK_LAG_SECONDS:
                        yield str(path)

"""Adding, pausing and resuming schedules."""

from contextlib import chdir
from datetime import datetime
from pathlib import Path

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.process.secrets import learn_env_files
from loopctl.run import plan
from loopctl.schedule import slots
from loopctl.spec import catalog, model
from loopctl.spec.cron import zone
from loopctl.spec.plan import Plan
from loopctl.spec.problems import did_you_mean
from loopctl.spec.reader import spec_from
from loopctl.spec.units import quoted
from loopctl.store import Store
from loopctl.store.items import Fields
from loopctl.store.schedules import Schedule, Schedules, SpecFacts

MAX_NAME_LENGTH = 250


def settings_with_flags(
    declared: model.ScheduleSettings | None, **flags: str | None
) -> model.ScheduleSettings:
    """A spec's `schedule:`, with the flags that were given in place of its keys."""
    given = {key: value for key, value in flags.items() if value is not None}
    values = (declared.as_values() if declared else {}) | given
    if "cron" not in values:
        raise UsageError("Say when, as in --cron 'weekdays 09:00', or put `schedule:` in the spec.")
    names = {f"schedule.{key}": f"--{key}" for key in flags}
    checked = spec_from({"goal": "-", "verify": "true", "schedule": values}, names).schedule
    assert checked
    # The machine's zone is pinned now: a service or cron may start with another $TZ.
    key = zone(checked.timezone).key
    return checked.replace(timezone=None if key == "local" else key)


def parse_time(flag: str, text: str, timezone: str | None) -> float:
    """An ISO time. One without an offset is in the schedule's zone."""
    try:
        read = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(
            f"{flag} takes a time like 2027-03-01T09:00, not {quoted(text)}."
        ) from None
    if not 1970 <= read.year < 9000:
        raise UsageError(f"{flag}: the year {read.year} is out of range.")
    return (read if read.tzinfo else read.replace(tzinfo=zone(timezone))).timestamp()


def stable_reference(loop: str, directory: Path, repo: str | None = None) -> str:
    """A form of LOOP that means the same file from any directory."""
    try:
        entry = catalog.find(loop, Path.cwd(), directory)
    except UsageError:
        if repo:
            return loop
        raise
    if entry.origin == "built-in":
        return entry.name  # its path changes with an upgrade
    if repo and entry.origin == "project" and not Path(loop).is_absolute():
        return loop  # to be found in the repository, which every machine can read
    path = entry.path.parent.resolve() / entry.path.name
    return f"{path}:{entry.name}" if entry.kind == "graph" else str(path)


def plan_next_run(store: Store, schedule: Schedule, asked: plan.Request) -> e.RunCreated:
    """The run that the schedule would make now. With a repository, this fetches it."""
    if not schedule.repo:
        return plan.plan(store, asked)
    from loopctl.workers import submit
    from loopctl.workspace.repository import clones

    url, queue = clones.checked_url(schedule.repo), schedule.queue or "default"
    with chdir(store.home):  # or a file here could stand in for one that the repository lacks
        return submit.plan(store, asked, url, schedule.ref, queue, schedule.push)


def spec_facts(created: e.RunCreated) -> SpecFacts:
    definition, spec = created.definition, Plan.of(created.definition).spec
    notify = spec.notify.as_values() if spec.notify else None
    if created.repo:
        return SpecFacts(definition.name, notify=notify, usd=spec.budget.usd)
    return SpecFacts(
        definition.name, definition.path, notify, spec.workspace == "here", spec.budget.usd
    )


def request(schedule: Schedule, item: Fields | None = None) -> plan.Request:
    directory, flags = Path(schedule.directory), schedule.flags
    return plan.Request(
        schedule.loop, directory, schedule.inputs, flags, schedule.name, item=item or {}
    )


def add(table: Schedules, schedule: Schedule, now: float, overwrite: bool = False) -> None:
    """Store a schedule whose slots after its `since`, or else after `now`, are due."""
    name = schedule.name
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise UsageError(
            f"A name is one line of up to {MAX_NAME_LENGTH} characters: {quoted(name)}."
        )
    if not schedule.repo:
        learn_env_files(Path(schedule.directory))
    schedule.machine = None if schedule.repo else table.machine
    with table.store.transaction():
        since, replaced = schedule.since or now, table.get(name)
        for last in table.history(name, 1, upto=now):
            since = max(since, last.until or last.slot)  # no slot comes twice
        # A clock that was set back must be noticed in spite of the replacement.
        schedule.accounted = max(now, replaced.accounted if replaced else 0.0)
        schedule.due = slots.next_after(schedule, since)
        if not table.save(schedule, overwrite):
            raise UsageError(
                f"A schedule named {name} exists. Change it with --replace, or pick another --name."
            )


def find(table: Schedules, name: str) -> Schedule:
    if schedule := table.get(name):
        return schedule
    hint = did_you_mean(name, [each.name for each in table.all()]) or ": see loopctl schedule"
    raise UsageError(f"No schedule is named {quoted(name)}{hint}")


def set_paused(table: Schedules, name: str, paused: bool, now: float) -> Schedule:
    """Slots that pass during a pause are recorded as skipped, and are never caught up."""
    with table.store.transaction():
        schedule = find(table, name)
        if schedule.paused != paused:
            slots.account(table, schedule, now)
            if waiting := table.waiting_slot(name):
                table.settle(slots.skipped_by_pause(waiting))
            table.set_paused(name, paused)
    return find(table, name)

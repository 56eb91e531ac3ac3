"""The `schedule` commands."""

import sys
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from loopctl import events as e
from loopctl.cli.common import (
    LOOP,
    AgentCommand,
    Backend,
    Directory,
    Inputs,
    Json,
    Model,
    Settings,
    parse_inputs,
    parse_settings,
    print_json,
    reserve_stdout,
)
from loopctl.errors import EXIT_INTERRUPTED, UsageError
from loopctl.spec.cron import fire_times, zone
from loopctl.store import home, open_store
from loopctl.store.schedules import Schedule, Schedules
from loopctl.text import count, summarize_names
from loopctl.views import documents
from loopctl.views import schedules as view
from loopctl.views.scheduler_log import SchedulerLog, TickRecord
from loopctl.views.terminal import labelled, say

DEFAULT_MAX_RUNS = 4
FLEET = "For workers"

schedule = typer.Typer(add_completion=False)

Name = Annotated[str, Argument(metavar="NAME", help="The schedule.", show_default=False)]
Cron = Annotated[
    str | None, Option(metavar="EXPR", help="Five cron fields, or a preset like 'daily 09:00'.")
]
Timezone = Annotated[str | None, Option(metavar="TZ", help="A zone such as Europe/Berlin.")]
MaxRuns = Annotated[int, Option(metavar="N", min=1, help="Scheduled runs at once.")]


@schedule.callback(invoke_without_command=True)
def overview(context: typer.Context, json: Json = False) -> None:
    """Run loops on a schedule. By itself, show each schedule and whether a scheduler runs."""
    if context.invoked_subcommand:
        if json:
            raise UsageError(f"Put --json after {context.invoked_subcommand}.")
    else:
        list_(json)


@schedule.command("list", hidden=True)
def list_(json: Json = False) -> None:
    """The same as `schedule` by itself."""
    table, now = Schedules(open_store()), time.time()
    listed = [view.document(table, each, now) for each in table.all()]
    if json:
        print_json({"scheduler": view.scheduler(table, now), "schedules": listed})
    else:
        view.show_all(listed, now)
        view.show_scheduler(view.scheduler(table, now), now)


@schedule.command()
def add(
    loop: Annotated[str, LOOP],
    directory: Directory = Path(),
    inputs: Inputs = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Instead of the loop's name.")
    ] = None,
    cron: Cron = None,
    timezone: Timezone = None,
    overlap: Annotated[
        str | None, Option(metavar="skip|wait", help="While the previous run is still going.")
    ] = None,
    late: Annotated[
        str | None, Option(metavar="DURATION|any", help="How late a run may still start.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="ISO", help="Slots after this are due, instead of after now.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Change the schedule of this name, keeping its history.")
    ] = False,
    skip_existing: Annotated[
        bool, Option("--skip-existing", help="Give no run to the items that `for_each` lists now.")
    ] = False,
    settings: Settings = None,
    backend: Backend = None,
    model: Model = None,
    agent_command: AgentCommand = None,
    worktree: Annotated[bool, Option("--worktree", help="Work in a git worktree.")] = False,
    repo: Annotated[
        str | None, Option(metavar="URL", help="Run in a clone of this.", rich_help_panel=FLEET)
    ] = None,
    ref: Annotated[
        str | None, Option("--ref", metavar="REF", help="What to clone.", rich_help_panel=FLEET)
    ] = None,
    queue: Annotated[
        str | None, Option(metavar="NAME", help="Which workers.", rich_help_panel=FLEET)
    ] = None,
    push: Annotated[
        bool, Option("--push", help="Push a verified result as a branch.", rich_help_panel=FLEET)
    ] = False,
    json: Json = False,
) -> None:
    """Add a schedule, from the spec's `schedule:` or from flags."""
    from loopctl.run import plan
    from loopctl.schedule import manage, service, triggers
    from loopctl.spec.plan import Plan

    table, now = Schedules(open_store()), time.time()
    if (repo or ref or queue or push) and not (repo and table.store.is_shared):
        raise UsageError(
            "--repo, --ref, --queue and --push hand runs to workers. "
            "They need a shared store, and the last three need --repo."
        )
    stdout = reserve_stdout() if json else None  # planning imports a graph, which may print
    keys = parse_settings(settings) | ({"workspace": "worktree"} if worktree else {})
    flags = e.Flags(keys, backend, model, agent_command)
    place = "" if repo else str(directory.resolve())
    # Its name and times may come from the spec, so they are filled in once that has been read.
    new = Schedule("", loop, place, "", None, inputs=parse_inputs(inputs), flags=flags)
    new.repo, new.ref, new.queue, new.push = repo, ref, queue, push
    new.loop = manage.stable_reference(loop, directory, repo)
    asked = plan.Request(new.loop, directory, new.inputs, flags, is_before_items=True)
    created = manage.plan_next_run(table.store, new, asked)
    definition, planned = created.definition, Plan.of(created.definition)
    when = manage.settings_with_flags(
        planned.spec.schedule, cron=cron, timezone=timezone, overlap=overlap, late=late
    )
    new.cron, new.timezone = when.cron, when.timezone
    new.overlap, new.late = when.overlap, when.late
    if when.for_each:
        new.for_each, new.at_once, new.daily_usd = when.for_each, when.at_once, when.daily_usd
    elif skip_existing:
        raise UsageError("--skip-existing is for a spec with `for_each` under `schedule:`.")
    new.name = definition.name if name is None else name
    new.known, new.repo = manage.spec_facts(created), created.repo.url if created.repo else None
    new.since = 0.0 if since is None else manage.parse_time("--since", since, when.timezone)
    found = None
    if new.for_each:
        found = triggers.add(table, new, now, replace, skip_existing)._asdict()
    else:
        manage.add(table, new, now, replace)
    added = view.document(table, new, now)
    view.show_one(added)
    if found:
        view.show_found(found)
        added["found"] = found
    for problem in [] if repo else plan.missing_here(planned):
        labelled("Problem", f"{problem} Runs fail unless the scheduler has it.", "waiting")
    if service.is_private_on_macos(new.directory):
        labelled("Problem", service.LAUNCHD_LIMIT, "waiting")
    view.show_scheduler(view.scheduler(table, now), now)
    if json:
        print_json(added, stdout)


@schedule.command("next")
def next_(
    loop: Annotated[str | None, LOOP] = None,
    cron: Cron = None,
    timezone: Timezone = None,
    after: Annotated[str | None, Option(metavar="ISO", help="Instead of now.")] = None,
    json: Json = False,
) -> None:
    """Show the next three times of a schedule, a loop or an expression."""
    from loopctl.run import plan
    from loopctl.schedule import manage
    from loopctl.spec import model
    from loopctl.spec.plan import Plan

    declared = None
    if loop and (added := Schedules(open_store()).get(loop)):
        declared = model.ScheduleSettings(cron=added.cron, timezone=added.timezone)
    elif loop:
        declared = Plan.of(plan.freeze(plan.Request(loop, Path()))).spec.schedule
    when = manage.settings_with_flags(declared, cron=cron, timezone=timezone)
    begin = time.time() if after is None else manage.parse_time("--after", after, when.timezone)
    fires = fire_times(when.cron, zone(when.timezone), datetime.fromtimestamp(begin, UTC))
    times = [fire.isoformat() for fire in islice(fires, 3)]
    if json:
        print_json(times)
    else:
        labelled("Cron", f"{when.cron} ({when.timezone or 'local time'})")
        labelled("Next", "\n".join(map(view.when, times)))


@schedule.command()
def remove(name: Name, json: Json = False) -> None:
    """Remove a schedule and its history. Its runs stay."""
    from loopctl.schedule import manage

    table = Schedules(open_store())
    table.remove(manage.find(table, name).name)
    print_json({"removed": name}) if json else say(f"Removed {name}.")


@schedule.command()
def pause(name: Name, json: Json = False) -> None:
    """Skip a schedule's slots until `schedule resume`. A run under way goes on."""
    _set_paused(name, True, json)


@schedule.command()
def resume(name: Name, json: Json = False) -> None:
    """Go on with a paused schedule, from its next slot."""
    _set_paused(name, False, json)


def _set_paused(name: str, paused: bool, json: bool) -> None:
    from loopctl.schedule import manage

    table, now = Schedules(open_store()), time.time()
    document = view.document(table, manage.set_paused(table, name, paused, now), now)
    print_json(document) if json else view.show_one(document)


@schedule.command()
def rerun(
    name: Name,
    id: Annotated[str, Argument(metavar="ID", help="The item.", show_default=False)],
    json: Json = False,
) -> None:
    """Give an item of `for_each` one more run, which the next scheduler starts."""
    from loopctl.schedule import manage, triggers

    table, now = Schedules(open_store()), time.time()
    found = manage.find(table, name)
    item = triggers.rerun(table, name, id, now)
    if json:
        print_json(view.slot_document(table.store, found, item))
    else:
        say(f"The item {id} waits for its run{', once the schedule is resumed' * found.paused}.")
        view.show_scheduler(view.scheduler(table, now), now)


@schedule.command()
def history(
    name: Name,
    number: Annotated[
        int | None, Option("-n", metavar="N", min=1, max=10**9, help="Only the latest rows.")
    ] = None,
    json: Json = False,
) -> None:
    """Show what became of every slot and item, oldest first."""
    from loopctl.schedule import manage

    table = Schedules(open_store())
    found = manage.find(table, name)
    rows = [
        view.slot_document(table.store, found, row) for row in view.history(table, name, number)
    ]
    print_json(rows) if json else view.show_history(rows)
    if since := view.due_since(found, time.time()):
        say(f"No scheduler has seen the slots from {view.when(since)} on.", "waiting", err=True)


@schedule.command()
def tick(max_runs: MaxRuns = DEFAULT_MAX_RUNS, json: Json = False) -> None:
    """Handle what is due, wait for the runs that it starts, and exit. For cron and CI."""
    from loopctl.schedule import serve
    from loopctl.schedule.scheduler import Scheduler

    store = open_store()
    record = TickRecord(store, to_stderr=json)
    finished = serve.tick(Scheduler(store, max_runs, record))
    if json:
        slots = [
            {"schedule": each.name, **view.slot_document(store, each, slot)}
            for each, slot in record.slots.values()
        ]
        print_json({"slots": slots, "runs": [documents.summary(x) for x in record.runs.values()]})
    if not finished:
        raise typer.Exit(EXIT_INTERRUPTED)


@schedule.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    json: Json = False,
) -> None:
    """Copy only what schedules need into a state folder: no transcript, log or snapshot."""
    from loopctl.schedule.export import export

    runs = export(open_store(), folder.absolute())
    if json:
        print_json({"folder": str(folder.absolute()), "runs": runs})
    else:
        say(f"Exported the schedules, and the outline of {count(runs, 'run')}.")


@schedule.command()
def serve(max_runs: MaxRuns = DEFAULT_MAX_RUNS) -> None:
    """Keep time in the foreground, until Ctrl-C or SIGTERM."""
    from loopctl.schedule import serve
    from loopctl.schedule.scheduler import Scheduler

    store = open_store()
    log = SchedulerLog(store)
    scheduler = Scheduler(store, max_runs, log)
    serve.serve(scheduler)
    going = [run for run in scheduler.drivers if store.is_held(run)]
    log.line("Stopped." + (f" These runs go on: {summarize_names(going)}." if going else ""))


@schedule.command()
def install(
    show: Annotated[bool, Option("--print", help="Print the file instead of writing it.")] = False,
    manager: Annotated[
        Literal["systemd", "launchd"], Option("--for", help="The service manager.")
    ] = "launchd" if sys.platform == "darwin" else "systemd",
    max_runs: MaxRuns = DEFAULT_MAX_RUNS,
    json: Json = False,
) -> None:
    """Write a systemd user unit or a launchd agent that keeps `serve` running."""
    from loopctl.schedule import service

    made = service.describe(manager, home(), ["--max-runs", str(max_runs)])
    if not show:
        service.write(made)
    if json:
        paths = {"path": str(made.path), "variables": str(made.variables)}
        print_json({**made._asdict(), **paths, "written": not show})
    elif show:
        say(made.text.rstrip("\n"))
    notes = [
        *([service.LAUNCHD_LIMIT] if manager == "launchd" else []),
        f"{'It belongs in' if show else 'Wrote'} {made.path}.",
        "Of your variables it carries only PATH: install again when that changes.",
        f"Put credentials, such as ANTHROPIC_API_KEY, in {made.variables}. Then turn it on:",
        *(f"  {command}" for command in made.start),
    ]
    say("\n".join(notes), err=show or json)


@schedule.command(hidden=True)
def drive(run: str) -> None:
    """What a scheduler starts for each run."""
    from loopctl.schedule import child

    child.drive_run(open_store(), run)


@schedule.command(hidden=True)
def submit(name: str) -> None:
    """What a scheduler starts for a slot whose run goes to the workers."""
    from loopctl.schedule import child

    child.submit(open_store(), name)


@schedule.command(hidden=True)
def poll(url: str, ref: str, loop: str, command: str) -> None:
    """What a scheduler starts to run a `for_each` command in a clone."""
    from loopctl.schedule.poll import run_in_clone

    raise typer.Exit(run_in_clone(url, ref, loop, command))


@schedule.command(hidden=True)
def report() -> None:
    """What a scheduler starts to send notifications, so that a slow one delays no slot."""
    from loopctl.schedule import child

    child.send_reports(open_store())

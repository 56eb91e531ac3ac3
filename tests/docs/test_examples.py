"""Every fenced block of the manual is taken from its page, and run or checked.

`sh`: each command runs, in the page's order. `yaml` or `python` that starts with `# PATH`: saved
there, and validated if it is a loop. Other `yaml`: validated as part of a spec. `screen`: the last
command printed these lines. Anything else needs a function in CHECKS, and a command that cannot run
needs a reason in NOT_RUN.
"""

import json
import re
import runpy
import shlex

import pytest
import yaml

from loopctl import toolchains
from loopctl.check import output
from tests.docs import shop
from tests.docs.pages import PAGES, ROOT, blocks
from tests.docs.reader import FILES, FIXED, Reader, assert_on_screen, parse_fragment, scripted
from tests.support.postgres import database  # noqa: F401
from tests.support.project import BIN

NOT_RUN = {
    "python3 -m venv .venv && .venv/bin/pip install -q . ": "installs from a registry",
    "pip install '.[fleet]'": "installs from a registry",
    "scripts/install-agent-programs": "installs from a registry",
    "LOOPCTL_TEST_PROGRAMS=": "is this suite, with the programs of the line before",
    "scripts/test ": "is this suite",
    "python -m benchmarks": "takes many minutes, and needs a quiet machine",
    ".venv/bin/python -m benchmarks": "takes many minutes, and needs a quiet machine",
    "sudo ": "sets up the machine's PostgreSQL; the test starts one of its own",
    "loopctl run implement --issue": "needs a forge; tests/run/delivery runs it against a stand-in",
    "llama-server ": "needs a real model",
    "export ANTHROPIC_BASE_URL=": "names that server; the test sets its own",
    "export LOOPCTL_DATABASE_URL=": "names the reader's database; the test sets its own",
}
FIX = ("--agent-command", f"printf %s {shlex.quote(FIXED)} > calc.py")


def a_finished_run(reader, _):
    reader.project.git("clone", "-q", ".", "../other")
    reader.project.loopctl("run", "green", *FIX)


def two_versions(reader, _):
    spec = reader.project.read("loops/green.yaml") + yaml.safe_dump({"agents": {"command": FIX[1]}})
    reader.project.write({"loops/green.yaml": spec, "loops/green-cheap.yaml": spec})
    for name, rounds in (("OLD", 2), ("NEW", 3)):
        run = reader.project.json("run", "green", "--max-rounds", rounds)
        reader.project.env[name] = run["version"][:6]
        reader.project.git("restore", "calc.py")


def a_shared_store(reader, request):
    reader.project.env["LOOPCTL_DATABASE_URL"] = request.getfixturevalue("database")
    reader.project.git("clone", "-q", "--bare", ".", "../origin.git")
    reader.project.git("remote", "add", "origin", str(reader.project.root / "origin.git"))


# The project of each page of the guide. Any other page has FILES, and the guide's first loop.
GUIDE = {
    "repair.md": shop.BROKEN,
    "feature.md": shop.repaired(),
    "plan.md": shop.repaired(),
    "number.md": shop.repaired() | shop.FEED,
    "unattended.md": shop.BROKEN,
    "ci.md": shop.BROKEN,
}
# What a page takes for granted, beyond its project.
GIVEN = {
    "changes.md": a_finished_run,
    "compare.md": two_versions,
    "fleet.md": a_shared_store,
}


def the_demo_prints(reader, text):
    assert_on_screen(text, reader.project.loopctl("demo").stdout)


def the_action_takes(_, text):
    (step,) = yaml.safe_load(text)
    assert set(step["with"]) <= set(yaml.safe_load((ROOT / "action.yml").read_text())["inputs"])


def a_round_has_these_fields(reader, text):
    shown, real = json.loads(text), reader.project.json("run", "green")["rounds"][0]
    assert set(shown) == set(real) and set(shown["score"]) == set(real["score"])
    assert set(shown["agents"][0]) == set(real["agents"][0])


def a_lead_can_reply(reader, text):
    (task,) = json.loads(text)["tasks"]
    agents = [
        {"name": "lead", "command": f"test -f task || printf %s {shlex.quote(text)}"},
        {"name": task["agent"], "command": "cat > task"},
    ]
    reader.project.run(agents=agents, verify="test -f task")
    assert task["task"] in reader.project.read("task")


def the_report_passes(_, text):
    faults = runpy.run_path(str(ROOT / "loops/checks/watch_competitors.py"))["faults"]
    assert faults(text, [], [re.findall(r"https://\S+", text)], "Acme") == []


def the_reader_scores(reader, text):
    exec(text, defined := {})
    if "Reader" not in defined:  # another kind of addition, which has only to load
        return
    log = reader.project.root / "minitest.log"
    log.write_text("5 runs, 9 assertions, 3 failures, 0 errors, 0 skips\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toolchains, "known", lambda: defined["TOOLCHAINS"])
        assert output.read_output(log).score.failed == 3


def cron_runs(reader, text):
    reader.project.write({"../home/.loopctl-env": f"export PATH={BIN}:/usr/bin:/bin\n"})
    reader.type(text.split(maxsplit=5)[5])


def the_service_reads(reader, text):
    file = reader.project.state / "scheduler.env"
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text(text)
    reader.type(f'unset ANTHROPIC_API_KEY; . {file} && test "$ANTHROPIC_API_KEY"')


def save_the_plan(reader, text):
    reader.project.write({"PLAN.md": text})


CHECKS = {
    ("plan.md", "markdown"): save_the_plan,
    ("README.md", "text"): the_demo_prints,
    ("ci.md", "yaml"): the_action_takes,
    ("json.md", "json"): a_round_has_these_fields,
    ("teams.md", "json"): a_lead_can_reply,
    ("library.md", "text"): the_report_passes,
    ("design.md", "python"): the_reader_scores,
    ("schedules.md", "crontab"): cron_runs,
    ("schedules.md", "dotenv"): the_service_reads,
}


def follow(reader, page, block):
    if block.path:
        reader.save(block)
    elif check := CHECKS.get((page, block.language)):
        check(reader, block.text)
    elif block.language == "screen":
        assert_on_screen(block.text, reader.screen)
    elif block.language == "yaml":
        parse_fragment(block.text)
    else:
        assert block.language == "sh", f"nothing runs this block:\n{block.text}"
        for command in block.commands:
            if not command.startswith(tuple(NOT_RUN)):
                reader.type(command)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_page_works_as_written(page, project, model, request):
    first_loop = {block.path: block.text for block in blocks("repair.md") if block.path}
    model.script = shop.scripted if page in GUIDE else scripted
    reader = Reader(project, model, GUIDE.get(page, FILES | first_loop))
    if page in GIVEN:
        GIVEN[page](reader, request)
    try:
        for block in blocks(page):
            follow(reader, page, block)
    finally:
        reader.stop_servers()


def test_every_check_has_its_block():
    assert set(CHECKS) <= {(page, block.language) for page in PAGES for block in blocks(page)}

"""What the manual names exists: its links, commands, options and spec keys."""

import re
import runpy

import pytest
import typer

from loopctl.cli import COMMANDS, app
from loopctl.spec.model import Spec
from tests.docs.pages import PAGES, ROOT, code_spans, prose
from tests.docs.reader import parse_fragment

OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")
VARIABLE = re.compile(r"LOOPCTL_INPUT|LOOPCTL_[A-Z_]+")
NOT_FOR_USERS = {
    f"LOOPCTL_{name}"
    for name in (
        "FIELD",
        "MOVES",
        "PHP_RECORDER",
        "PROCESS",
        "PYTHON_RECORDER",
        "RECORDS",
        "REFUSAL",
    )
}
OF_OTHER_PROGRAMS = {
    "scores.md": "-q -Q -json -test --status-level --dots --only-failures",
    "spec.md": "-flag",
}

every_page = pytest.mark.parametrize("page", PAGES)


@pytest.fixture(scope="module")
def options():
    """The options of each command, by its words."""
    root = typer.main.get_command(app)
    commands = {(): root} | {(name,): root.commands.get(name) for name in COMMANDS}
    commands |= {("schedule", name): x for name, x in commands["schedule",].commands.items()}
    return {
        words: {"--help", *(name for option in command.params for name in option.opts)}
        for words, command in commands.items()
    }


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["page"]()
    assert PAGES["commands.md"].read_text() == page, "run: scripts/command_reference.py --write"


def test_the_generated_tables_are_current():
    stale = runpy.run_path(str(ROOT / "scripts/table_reference.py"))["stale_pages"]()
    assert not list(stale), "run: scripts/table_reference.py --write"


def test_the_variables_are_those_of_the_source():
    source = "".join(path.read_text() for path in ROOT.glob("loopctl/**/*.py"))
    written = set(VARIABLE.findall(PAGES["variables.md"].read_text()))
    assert set(VARIABLE.findall(source)) - NOT_FOR_USERS <= written
    for name in written:  # some are put together from their last word
        assert name in source or f'"{name.removeprefix("LOOPCTL_")}"' in source, name


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text()
    unlisted = [page for page, path in PAGES.items() if f"({path.relative_to(ROOT)})" not in readme]
    assert unlisted == ["README.md"]


@pytest.mark.parametrize("path", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda x: x.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@every_page
def test_commands_and_options_exist(page, options):
    anywhere = set().union(*options.values(), OF_OTHER_PROGRAMS.get(page, "").split())
    for span in code_spans(page):
        words = span.removeprefix("loopctl ").split()
        named = set(OPTION.findall(span.split(" | ")[0]))
        # The last is for a page that leaves `schedule` out.
        readings = (tuple(words[:2]), (words[0],), ("schedule", words[0]))
        if command := next(filter(options.__contains__, readings), None):
            assert named <= options[command], span
            is_grouped = words[0] == "schedule" and words[1:] and words[1].isalpha()
            assert not is_grouped or len(command) == 2, span
        elif span.startswith("loopctl "):
            assert words[0] in options[()], span
        elif span.startswith("-"):
            assert named <= anywhere, span


# tests/spec/test_docs.py reads the tables of spec.md, some of which are wrong on purpose.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "spec.md"])
def test_settings_in_prose_are_valid(page):
    for span in code_spans(page):
        key, _, value = span.partition(": ")
        if value and key in Spec.__struct_fields__:
            parse_fragment(span)

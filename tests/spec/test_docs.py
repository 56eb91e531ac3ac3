"""The spec page and the JSON Schema say what the reader does."""

import re
import runpy
from pathlib import Path
from typing import get_args

import pytest
import yaml
from msgspec.structs import fields

from loopctl.spec.cron import to_cron
from loopctl.spec.model import SECTIONS, Spec
from loopctl.spec.reader import SpecError, parse_spec
from loopctl.spec.schema import json_schema

ROOT = Path(__file__).parent.parent.parent
PAGE = (ROOT / "docs" / "reference" / "spec.md").read_text()
EXAMPLES = re.findall(r"(?s)```yaml\n(.*?)```", PAGE)


def rows(heading, page=PAGE):
    """The first and last cell of each row of code under a heading."""
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = re.findall(r"(?m)^\| `(.+?)` \|(?:.*\|)? `(.+?)` \|$", section)
    assert found
    return found


def completed(text):
    return text + "".join(f"\n{key}: x" for key in ("goal", "verify") if key not in text)


def parse(text):
    return parse_spec(completed(text).encode(), Path("example.yaml"))


def test_the_field_tables_are_current():
    reference = runpy.run_path(str(ROOT / "scripts" / "spec_reference.py"))["reference"]()
    written = PAGE.split("<!-- generated -->")[1].strip()
    assert written == reference, "run: python scripts/spec_reference.py --write"
    for section in (Spec, *SECTIONS.values()):
        assert all(get_args(field.type)[-1].description for field in fields(section))


def test_examples_and_tables():
    assert [bool(parse(example).verify) for example in EXAMPLES] == [True] * 2
    for short, long in rows("Short forms"):
        assert parse(short) == parse(long)
    for preset, cron in rows("Times", (ROOT / "docs/reference/schedules.md").read_text()):
        assert to_cron(preset) == cron
    for refused, mended in rows("When to quote"):
        parse(mended)
        with pytest.raises(SpecError):
            parse(refused)


def test_the_schema_accepts_what_people_type_and_flags_mistakes():
    validator = pytest.importorskip("jsonschema").Draft202012Validator
    validator.check_schema(json_schema())
    schema = validator(json_schema())
    every_key = (ROOT / "tests" / "data" / "every-key.yaml").read_text()
    short_forms = [completed(form) for row in rows("Short forms") for form in row]
    for text in (*EXAMPLES, *short_forms, every_key.replace(" on:", ' "on":'), "graph: g"):
        schema.validate(yaml.safe_load(text))
    schema.validate(parse(every_key).as_values())
    for source in ("issue", "from_pr"):
        schema.validate({source: 12, "verify": "x"})
    assert not schema.is_valid({"goal": "x"}) and not schema.is_valid({"tasks": "PLAN.md"})
    for text in ("max_round: 1", "team: rase", "max_rounds: 0", "budget: {time: soon}"):
        assert not schema.is_valid(yaml.safe_load(completed(text))), text

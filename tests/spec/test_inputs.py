import pytest

from loopctl.errors import UsageError
from loopctl.spec.inputs import fill, input_variable, resolve_inputs
from loopctl.spec.reader import spec_from

INPUTS = {"test-dir": "tests", "ticket": {"help": "What to fix"}}
SPEC = spec_from({"goal": r"Keep \{{ user }}", "verify": "true", "inputs": INPUTS})


def test_a_value_is_never_expanded():
    inputs = {"a": r"{{ b }} \1", "b": "B"}
    assert fill("{{a}}, {{ b }}, {{ .c }}", inputs) == r"{{ b }} \1, B, {{ .c }}"


def test_a_backslash_keeps_the_braces():
    assert fill(SPEC.goal, {"user": "x"}) == "Keep {{ user }}"


def test_variable():
    assert input_variable("test-dir") == "LOOPCTL_INPUT_TEST_DIR"


def test_given_values_replace_defaults():
    assert resolve_inputs(SPEC, {"ticket": ""}) == {"test-dir": "tests", "ticket": ""}
    assert resolve_inputs(SPEC, {"ticket": "1", "test_dir": "t"})["test-dir"] == "t"


def test_unknown_and_missing_inputs_are_named_together():
    with pytest.raises(UsageError, match=r"did you mean ticket\?\n.*What to fix.*-i ticket="):
        resolve_inputs(SPEC, {"tiket": "1"})


def test_a_graph_gets_the_inputs_that_its_spec_does_not_declare():
    spec = spec_from({"graph": "g", "inputs": {"a": "1"}})
    assert resolve_inputs(spec, {"b": "2"}) == {"a": "1", "b": "2"}

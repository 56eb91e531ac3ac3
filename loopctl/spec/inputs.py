"""A run's inputs: filled into prose, and handed to commands as variables."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.spec.problems import did_you_mean
from loopctl.spec.units import quoted

if TYPE_CHECKING:
    from loopctl.spec.model import Spec

MAX_INPUT_BYTES = 120_000  # Linux refuses an environment variable that is much longer
# How an error tells the user to give a missing input.
AS_FLAG = "add -i {name}=VALUE"
AS_KEYWORD = "pass {name}=VALUE"
NAME = r"[^\W\d][\w-]*"
# A backslash in front keeps the braces, for a goal that is about templates.
_PLACEHOLDER = rf"(?P<escape>\\?)\{{\{{\s*(?:inputs\.)?(?P<name>{NAME})\s*\}}\}}"


def placeholders(text: str) -> Iterator[str]:
    """The names that `text` puts in double braces."""
    return (match["name"] for match in re.finditer(_PLACEHOLDER, text) if not match["escape"])


def fill(text: str, inputs: Mapping[str, str]) -> str:
    """Replace each `{{ name }}` in one pass, so that an input's value is never expanded."""
    return re.sub(
        _PLACEHOLDER,
        lambda match: match[0][1:] if match["escape"] else inputs.get(match["name"], match[0]),
        text,
    )


def escape(text: str) -> str:
    """Escape the placeholders in a text, so that `fill` leaves it as it is."""
    return re.sub(_PLACEHOLDER, lambda match: "\\" + match[0], text)


def input_variable(name: str) -> str:
    """The environment variable from which commands read an input."""
    return "LOOPCTL_INPUT_" + name.upper().replace("-", "_")


def input_variables(inputs: Mapping[str, object]) -> dict[str, str]:
    """The inputs as environment variables, without those that no variable can hold."""
    texts = {input_variable(name): as_text(value) for name, value in inputs.items()}
    return {
        variable: text
        for variable, text in texts.items()
        if len(text.encode()) <= MAX_INPUT_BYTES and "\0" not in text
    }


def as_text(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else e.encode(value).decode()


def as_texts(inputs: Mapping[str, object]) -> dict[str, str]:
    return {name: as_text(value) for name, value in inputs.items()}


def resolve_inputs(spec: "Spec", given: Mapping[str, str], advice: str = AS_FLAG) -> dict[str, str]:
    """The value of every input, given or default.

    A graph declares its own inputs, so a spec that names one passes the others through.
    """
    values = {name: declared.default for name, declared in spec.inputs.items()}
    spellings = {input_variable(name): name for name in spec.inputs}
    problems = []
    for name, value in given.items():
        if spec.graph or input_variable(name) in spellings:
            values[spellings.get(input_variable(name), name)] = value
        else:
            known = f"; its inputs are {', '.join(spec.inputs)}" if spec.inputs else ""
            hint = did_you_mean(name, spec.inputs) or known
            problems.append(f"{spec.name} has no input {quoted(name)}{hint}")
    missing = {name: each.help for name, each in spec.inputs.items() if values[name] is None}
    if problems or missing:
        raise bad_inputs(spec.name, problems, missing, advice)
    return {name: value for name, value in values.items() if value is not None}


def bad_inputs(
    loop: str, problems: list[str], missing: Mapping[str, str], advice: str
) -> UsageError:
    """The error for inputs that are wrong or missing.

    `missing` has the help of each input that was not given. `advice` says how to give one.
    """

    def messages(how: str) -> list[str]:
        needs = (
            f"{loop} needs the input {name}{f' ({help})' if help else ''}: {how.format(name=name)}"
            for name, help in missing.items()
        )
        return [*problems, *needs]

    return UsageError(*messages(advice), without_flags="\n".join(messages("fill it in")))


def inputs_from_item(spec: "Spec", item: Mapping[str, object]) -> dict[str, str]:
    """The fields of a trigger's item that the spec declares as inputs.

    A null field takes the input's default, or is empty if there is none.
    """
    fields = {input_variable(name): value for name, value in item.items()}
    inputs = {}
    for name, declared in spec.inputs.items():
        if (value := fields.get(input_variable(name))) is not None:
            inputs[name] = as_text(value)
        elif input_variable(name) in fields and declared.default is None:
            inputs[name] = ""
    return inputs

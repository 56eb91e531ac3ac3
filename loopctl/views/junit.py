"""A run as a JUnit report. It is one test case: a failed round of a verified run is no failure."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from loopctl.engine.state import State
from loopctl.run.summaries import evidence
from loopctl.views import documents, reports, words


def of_run(state: State, problem: str = "") -> bytes:
    """`problem` is what makes the exit code non-zero, if the run itself does not."""
    failure = None
    if state.exit_code:
        parts = (words.explanation(state), reports.evidence(state), problem)
        failure = (state.reason or state.status, words.headline(state), "\n\n".join(parts).strip())
    elif problem:
        failure = ("error", problem, problem)
    properties = {
        "run": state.run,
        "version": state.version,
        "status": state.status,
        "rounds": len(state.rounds),
        "tokens": state.usage.tokens,
        "usd": round(state.usage.usd, 6),
    }
    verdict = [words.headline(state), *evidence.as_lines(state), words.totals(state)]
    output = "\n".join([reports.history(state), *verdict])
    began = documents.iso(state.created.at)
    return _report(state.definition.name, failure, state.worked(), properties, output, began)


def of_error(message: str) -> bytes:
    """For a command that ended without a verdict."""
    return _report("loopctl", ("error", message.partition("\n")[0], message), 0, {}, "", None)


def _report(
    name: str,
    failure: tuple[str, str, str] | None,
    seconds: float,
    properties: dict[str, object],
    output: str,
    began: str | None,
) -> bytes:
    name, time = _text(name), f"{seconds:.3f}"
    totals = {"tests": "1", "failures": "1" if failure else "0", "errors": "0", "time": time}
    root = Element("testsuites", totals)
    suite = SubElement(
        root, "testsuite", totals | ({"timestamp": began} if began else {}), name=name
    )
    listed = SubElement(suite, "properties")
    for key, value in properties.items():
        SubElement(listed, "property", name=key, value=str(value))
    case = SubElement(suite, "testcase", classname="loopctl", name=name, time=time)
    if failure:
        kind, message, text = map(_text, failure)
        SubElement(case, "failure", type=kind, message=message).text = text
    SubElement(case, "system-out").text = _text(output)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _text(text: str) -> str:
    # XML forbids these two besides control characters, and ElementTree lets them through.
    text = re.sub("[\ufffe\uffff]", "", reports.bounded(text))
    return text.replace("[[ATTACHMENT|", "[[ ATTACHMENT|")  # CI servers would fetch the file named

"""A run as a Markdown summary. Whatever an agent or check wrote goes in a code block."""

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.run.summaries import evidence
from loopctl.text import fenced, one_line
from loopctl.views import metric_plot, reports, words


def summary(state: State) -> str:
    result = state.result
    if not isinstance(result, str | None):
        result = e.encode(result).decode()
    history_heading = "Steps" if state.definition.graph else "Tasks" if state.tasks else "Rounds"
    sections = {
        "": words.explanation(state),
        "Metric": "\n".join(metric_plot.plot(state)),
        "Evidence": "\n".join(evidence.as_lines(state)),
        history_heading: reports.history(state),
        "Waiting for approval" if state.approvals() else "Last check": reports.evidence(state),
        "Result": result or "",
        "Branch": state.branch or "",
        "Pull request": state.pull_request or "",
    }
    name = one_line(state.definition.name).replace("`", "")
    parts = [f"### `{name}`: {words.headline(state)}", words.totals(state)]
    for heading, text in sections.items():
        if text.strip():
            parts += [f"**{heading}**"] * bool(heading) + [fenced(reports.bounded(text))]
    return "\n" + "\n\n".join(parts) + "\n"

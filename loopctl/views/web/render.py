"""The templates. Whatever they print is escaped, masked and free of control characters."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup

from loopctl import events as e
from loopctl import text
from loopctl.run.summaries import advice
from loopctl.views import board, documents, transcript, words
from loopctl.views.web import cards, offers

STATIC = Path(__file__).parent / "static"


def render(template: str, **values: Any) -> str:
    """Render a template.

    Without `base`, the path that links start with, it has no links or forms.
    """
    return _environment().get_template(template).render({"base": None, "said": None} | values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC.with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        url=_url,
        advice=advice,
        board=board,
        cards=cards,
        offers=offers,
        words=words,
        documents=documents,
        transcript=transcript,
        count=text.count,
    )
    environment.filters.update(
        duration=words.duration,
        moment=words.moment,
        money=text.money,
        one_line=text.one_line,
        clip=text.clip,
        summarize_names=text.summarize_names,
        digest=e.digest,
        tone=lambda status: words.COLOURS.get(status, "grey"),
    )
    return environment


def _as_text(value: object) -> object:
    is_raw = isinstance(value, str) and not isinstance(value, Markup)
    return words.for_display(str(value)) if is_raw else value


@jinja2.pass_context
def _url(context: Context, *parts: str, **query: object) -> str:
    path = "/".join([context["base"], *(quote(part, safe="") for part in parts or [""])])
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path

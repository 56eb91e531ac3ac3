"""Values that cross between graph code and the journal."""

import os
import sysconfig
import traceback
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel

from loopctl.spec.units import parse_duration

Duration = str | float | timedelta


def seconds(duration: Duration) -> float:
    if isinstance(duration, str):
        return parse_duration(duration)
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def to_json(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_unusual)


def fingerprint(value: object) -> msgspec.Raw:
    """JSON that is the same in every process, whatever order its sets and dicts come in."""
    try:
        return msgspec.Raw(msgspec.json.encode(value, enc_hook=_unusual, order="deterministic"))
    except TypeError:  # keys that are numbers cannot be sorted until they are text
        return fingerprint(msgspec.to_builtins(value, enc_hook=_unusual, str_keys=True))


def _unusual(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"steps take and return JSON, and a {type(value).__name__} is not JSON")


def explain(error: BaseException) -> str:
    """An exception from graph code, with the user's own file and line."""
    libraries = map(sysconfig.get_path, ("stdlib", "purelib"))
    foreign = (f"{Path(__file__).parent.parent}/", *libraries, "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(foreign)]
    place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"

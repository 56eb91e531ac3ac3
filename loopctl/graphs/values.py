"""Values and errors that cross between graph code and the engine."""

import inspect
import json
import os
import traceback
from collections.abc import Mapping
from datetime import timedelta
from types import CoroutineType, GeneratorType
from typing import Any, TypeVar

import msgspec

from loopctl.errors import UsageError
from loopctl.spec.units import parse_duration

T = TypeVar("T")
Duration = str | float | timedelta

MAX_DURATION_SECONDS = 10 * 365 * 86400
OWN_CODE = "__graph_code__"  # a global of every module that a run has frozen


def seconds(duration: Duration) -> float:
    if isinstance(duration, str):
        return parse_duration(duration)
    value = duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
    if not 0 <= value <= MAX_DURATION_SECONDS:
        raise ValueError(f"a duration is from 0 seconds to 10 years, not {duration!r}")
    return value


def check_options(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"no option {name}; there are {', '.join(known)}")
        if name in ("retries", "repairs") and not (isinstance(value, int) and value >= 0):
            raise ValueError(f"{name} is a whole number from 0 up, not {value!r}")


def require_synchronous(result: T) -> T:
    """Refuse what an async or generator function returns, since its body has not run."""
    if isinstance(result, CoroutineType | GeneratorType):
        result.close()
        raise TypeError(
            f"{result.__name__} is async or a generator: wrap it in asyncio.run() or list()"
        )
    return result


def _plain(value: object) -> object:
    """What stands in for a value that JSON has no form for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    from pydantic import BaseModel  # slow to import, and most graphs have no use for it

    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"steps take and return JSON, not {type(value).__name__}")


def _to_builtins(value: object) -> object:
    if isinstance(value, bytes | bytearray):  # msgspec would make base64 text of it
        return _plain(value)
    return msgspec.to_builtins(value, enc_hook=_plain, order="deterministic")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_to_builtins)


def encoded(value: object) -> bytes:
    return _encoder.encode(require_synchronous(value)).encode()


def to_json(value: object) -> Any:
    return msgspec.json.decode(encoded(value))


def fingerprint(value: object) -> msgspec.Raw:
    """JSON that is the same in every process, whatever order its sets and dicts come in."""
    try:
        return msgspec.Raw(msgspec.json.encode(value, enc_hook=_plain, order="deterministic"))
    except TypeError:  # keys that are numbers cannot be sorted until they are text
        return fingerprint(to_json(value))


def explain(error: BaseException, function: object = None) -> str:
    """An exception with its place in the user's code: where it arose, else `function`'s line."""
    frames = [*reversed(list(traceback.walk_tb(error.__traceback__)))]
    frames += traceback.walk_stack(inspect.currentframe())
    places = [(f.f_code.co_filename, line) for f, line in frames if OWN_CODE in f.f_globals]
    if isinstance(error, SyntaxError) and error.filename and os.path.isabs(error.filename):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    if inspect.isfunction(function):
        places.append((function.__code__.co_filename, function.__code__.co_firstlineno))
    place = "{}:{}: ".format(*places[0]) if places else ""
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("loopctl."):
        cause += f"; it has {', '.join(name for name in dir(error.obj) if name[0] != '_')}"
    return f"{place}{cause}".encode(errors="replace").decode()

"""Runs that are written straight into a store."""

import msgspec

from loopctl import events as e
from loopctl.store import Summary

_BLANK = Summary("", "job", "v", "/dir", "", None, 1.0, "running", None, 0, 0, 0.0, 0.0, "", None)


def summary(run, **fields):
    return msgspec.structs.replace(_BLANK, id=run, **fields)


def notes(*texts):
    return [e.encode(e.Notice("key", text)) for text in texts]


def texts(store, run, **span):
    return [event.text for event in store.events(run, **span)]

"""Telling someone how a run stands, by a spec's `notify`. Failures are recorded, never raised."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.journal import append_from_outside, stamp_and_encode
from loopctl.engine.state import State
from loopctl.process.secrets import mask
from loopctl.run.summaries import advice, report
from loopctl.spec.inputs import input_variables
from loopctl.spec.model import Notify
from loopctl.store import Store
from loopctl.text import clip, one_line, plain, with_reason

SEND_TIMEOUT_SECONDS = 30  # for each recipient
MAX_MESSAGE_BYTES = 1900  # chat services refuse much more
_VARIABLE = r"\$(?:\{(\w+)\}|([A-Z_][A-Z0-9_]*))"
_TONES = {"verified": "success", "completed": "success", "waiting": "warning", "paused": "warning"}


class Notification(msgspec.Struct):
    """A command reads this as JSON on stdin, and each field as $LOOPCTL_FIELD."""

    status: str
    loop: str
    message: str
    reason: str | None = None
    run: str | None = None
    schedule: str | None = None
    branch: str | None = None
    pull_request: str | None = None
    item: str | None = None
    usd: float | None = None

    @property
    def title(self) -> str:
        return f"{self.loop}: {with_reason(self.status, self.reason)}"


def run_stopped(store: Store, state: State) -> None:
    """Report a run's latest stop if its spec asks for that, unless it was reported already."""
    recipients = state.plan.spec.notify
    if not recipients or state.status not in recipients.on or _is_reported(state):
        return
    created, definition = state.created, state.definition
    notification = Notification(
        state.status,
        definition.name,
        _message(store, state),
        state.reason,
        state.run,
        created.schedule,
        branch=state.branch,
        pull_request=state.pull_request,
        item=created.item,
        usd=round(state.usage.usd, 6),
    )
    directory = state.directory if created.repo else created.directory  # a worktree is gone by now
    error = send(recipients, notification, directory, definition.path, state.plan.arguments)
    notified, _ = stamp_and_encode(e.Notified(state.status, error))
    state.apply(notified)
    with suppress(Exception):  # the verdict is stored, and must reach the caller
        append_from_outside(store, state.run, notified)


def _is_reported(state: State) -> bool:
    # A run that is resumed only to wait for the same things again has nothing new to say.
    waits = [step.waiting.at for step in state.open.values() if step.waiting]
    since = max(waits) if waits and state.status == "waiting" else state.updated
    return any(
        sent.outcome == state.status and sent.at >= since and not sent.error
        for sent in state.notified
    )


def _message(store: Store, state: State) -> str:
    lines = [state.stopped.message if state.stopped else ""]
    for step in state.approvals()[:3]:
        if step.card:
            lines.append(f"{step.key}: {one_line(step.card.plan, 300)}")
    if limit := advice.limit_hit(state):
        lines.append(f"The limit was {limit}.")
    facts = report.facts(state, report.change_size(store, state))
    lines += [f"{label}: {text}" for label, text in facts.items()]
    command = "approvals" if state.approvals() else f"show {state.run}"
    lines.append(f"Run {state.run} in {state.created.directory}. See: loopctl {command}")
    if forward := advice.way_forward(state):
        lines.append(f"To go on: loopctl {forward}")
    return "\n".join(filter(None, lines))


def send(
    recipients: Notify,
    notification: Notification,
    directory: str,
    spec_file: str | None,
    inputs: Mapping[str, object],
) -> str | None:
    """Try every recipient, and return what went wrong."""
    notification.message = clip(plain(mask(notification.message)), MAX_MESSAGE_BYTES)
    errors = []
    if recipients.command:
        facts = msgspec.structs.asdict(notification) | {
            "title": notification.title,
            "loop_dir": str(Path(spec_file).parent) if spec_file else directory,
        }
        variables = {
            f"LOOPCTL_{name.upper()}": "" if value is None else str(value)
            for name, value in facts.items()
        }
        variables |= input_variables(inputs)
        if error := _run(recipients.command, notification, directory, variables):
            errors.append(f"the command {error}")
    for number, url in enumerate(recipients.urls, 1):
        # Any part of a URL may be a token, so it goes by its number.
        if error := _send_to_url(url, notification):
            errors.append(f"URL {number} {error}")
    return "; ".join(errors) or None


def _run(
    command: str, notification: Notification, directory: str, variables: dict[str, str]
) -> str | None:
    try:
        # Files, not pipes: the command need not read its input, and may leave a mailer running.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write(e.encode(notification) + b"\n")
            given.seek(0)
            process = subprocess.Popen(
                ["bash", "-c", command],
                cwd=directory if os.path.isdir(directory) else Path.home(),
                env=os.environ | variables,
                stdin=given,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                code = process.wait(SEND_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"took over {SEND_TIMEOUT_SECONDS}s"
            output.seek(max(0, output.seek(0, os.SEEK_END) - 65536))
            last_line = mask(output.read().decode(errors="replace")).strip().rpartition("\n")[2]
    except OSError as error:
        return f"could not start: {error.strerror}"
    said = one_line(re.sub(r"(?<=://)\S+", "...", last_line), 200)
    return f"exited with {code}{': ' * bool(said)}{said}" if code else None


def _send_to_url(url: str, notification: Notification) -> str | None:
    try:
        url = re.sub(_VARIABLE, lambda match: os.environ[match[1] or match[2]], url)
    except KeyError as missing:
        return f"needs ${missing.args[0]}, which is not set"
    import apprise

    error: str | None = f"gave no answer in {SEND_TIMEOUT_SECONDS}s"

    def deliver() -> None:
        nonlocal error
        try:
            sender = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
            if not sender.add([url]):
                error = "is not one that Apprise knows, or lacks a part"
                return
            tone = _TONES.get(notification.status, "failure")
            sent = sender.notify(
                notification.message, notification.title, tone, apprise.NotifyFormat.TEXT
            )
            error = None if sent else "could not be reached, or refused the message"
        except Exception as failure:
            error = f"failed with {type(failure).__name__}"

    thread = threading.Thread(target=deliver, daemon=True)
    thread.start()
    thread.join(SEND_TIMEOUT_SECONDS)
    return error

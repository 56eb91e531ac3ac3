"""Stands in for an agent program by replaying a recording, or records the real one.

    stand_in.py RECORDING STARTS [ARGUMENT]...

With RECORD_FROM set to the real program it records. Each start is noted in the file STARTS.
A recording has one JSON object a line: `start` (the flags), then any of `out`, `err`, `log`
(a record in the program's session log) and `file` (an edit), then `exit` unless it was stopped.
"""

import fcntl
import json
import os
import re
import signal
import sys
import termios
import time
from pathlib import Path

HOME = Path(os.environ["HOME"])
EDITED = Path("calc.py")
SESSION_LOGS = (".codex/sessions/*/*/*/*.jsonl", ".gemini/tmp/*/chats/*.jsonl")


def flags(arguments):
    """Without the numbers and paths, which differ from run to run."""
    return [re.sub(r"=/.*|^[\d.]+$", "", argument) for argument in arguments]


def hand_over(line, pipe):
    """Print a line and wait until it is read: two pipes keep no order between them."""
    print(line, file=pipe, flush=True)
    while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
        time.sleep(0.001)


def replay(recording, start, arguments):
    sessions = []
    for item in map(json.loads, recording.read_text().splitlines()):
        sessions += [[]] * ("start" in item)
        sessions[-1].append(item)
    if "WITHOUT_NAMESPACES" in os.environ:  # the recordings were made with codex's own sandbox
        arguments = [x.replace("=danger-full-access", "=workspace-write") for x in arguments]
    for item in sessions[start]:
        match item:
            case {"start": recorded} if recorded != flags(arguments):
                sys.exit(f"Record again: {recording.name} was made with {recorded}")
            case {"out": event}:
                hand_over(json.dumps(event), sys.stdout)
            case {"err": line}:
                hand_over(line, sys.stderr)
            case {"log": name, "record": record}:
                (HOME / name).parent.mkdir(parents=True, exist_ok=True)
                with (HOME / name).open("a") as log:
                    print(json.dumps(record), file=log)
            case {"file": text}:
                EDITED.write_text(text)
            case {"exit": code}:
                sys.exit(code)
    signal.pause()


def trimmed(record):
    """What a session log says of usage and tool output. The rest is the program's prompts."""
    kind = record.get("payload", {}).get("type", record.get("type"))
    if kind in ("token_usage_record", "token_count", "function_call_output"):
        return record
    if "tokens" in record:
        return {key: record[key] for key in ("id", "type", "model", "tokens")}
    return None


def record(recording, program, arguments, prompt):
    import selectors
    import subprocess
    import tempfile

    places = {os.getcwd(): "/project", str(HOME): "/home", tempfile.gettempdir() + "/": "/temp/"}
    places = {str(Path(program).parents[1]): "/programs", **places}
    places |= {f"tmp/{Path.cwd().name}/": "tmp/project/", "/$bunfs/root": "/bundle"}
    source = EDITED.read_text()
    logged = {log: log.read_text().count("\n") for log in session_logs()}

    def note(**item):
        line = json.dumps(item)
        for place, name in places.items():
            line = line.replace(place, name)
        with recording.open("a") as file:
            print(line, file=file)

    def note_files():
        nonlocal source
        if source != (source := EDITED.read_text()):
            note(file=source)
        for log in session_logs():
            lines = log.read_text().split("\n")[:-1]
            for entry in filter(None, map(trimmed, map(json.loads, lines[logged.get(log, 0) :]))):
                note(log=str(log.relative_to(HOME)), record=entry)
            logged[log] = len(lines)

    def note_line(line, target):
        if target is sys.stderr:
            if not line.startswith("    at "):  # stack frames
                note(err=line)
        else:
            event = json.loads(line)
            if event.get("subtype") == "init":  # lists this machine's folders and sockets
                event = {key: event[key] for key in ("type", "subtype", "model", "tools")}
            if event.get("role") != "user":  # gemini repeats our prompt
                note(out=event)
        print(line, file=target, flush=True)

    stopped = []
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
    note(start=flags(arguments))
    pipe = subprocess.PIPE
    process = subprocess.Popen([program, *arguments], stdin=pipe, stdout=pipe, stderr=pipe)
    process.stdin.write(prompt.encode())
    process.stdin.close()
    streams = selectors.DefaultSelector()
    streams.register(process.stdout, selectors.EVENT_READ, (sys.stdout, bytearray()))
    streams.register(process.stderr, selectors.EVENT_READ, (sys.stderr, bytearray()))
    while streams.get_map() and not stopped:
        ready = streams.select(0.01)
        note_files()
        for key, _ in ready:
            target, pending = key.data
            if not (chunk := os.read(key.fd, 1 << 16)):
                streams.unregister(key.fileobj)
            *lines, pending[:] = (pending + chunk).split(b"\n")
            for line in lines:
                note_line(line.decode(), target)
    note_files()
    code = process.wait()
    if not stopped and code >= 0:
        note(exit=code)
    sys.exit(code)


def session_logs():
    return [log for pattern in SESSION_LOGS for log in HOME.glob(pattern)]


def main(recording, starts, *arguments):
    prompt = sys.stdin.read()
    with open(starts, "a") as file:
        print(
            json.dumps({"arguments": arguments, "prompt": prompt, "env": {**os.environ}}), file=file
        )
    if program := os.environ.get("RECORD_FROM"):
        record(Path(recording), program, arguments, prompt)
    else:
        replay(Path(recording), Path(starts).read_text().count("\n") - 1, arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""What the tools do for a model at real work, through the real command. The model is scripted."""

import socket

import pytest

from loopctl.agents.tools.base import ToolError
from loopctl.agents.tools.damage import refuse_damage
from tests.support.model_server import call, calls

FIX = call("write", path="done", content="yes")
CHECK = "test -f done"


def results_of(project, model, *replies):
    model.script = [calls(*replies, FIX), "Done."]
    project.run(verify=CHECK)
    return model.requests[1].results[:-1]


def test_read_and_edit_say_where(project, model):
    project.write({"a.py": "x = 1\ny = 2\nx = 1\nz = 3\nx = 1", "empty": ""})
    part, empty, beyond, edit = results_of(
        project,
        model,
        call("read", path="a.py", offset=2, limit=2),
        call("read", path="empty"),
        call("read", path="a.py", offset=9),
        call("edit", path="a.py", old="x = 1", new="x = 2"),
    )
    assert part == "2\ty = 2\n3\tx = 1\n[5 lines in all; more from offset 4]"
    assert (empty, beyond) == ("[0 lines in all]", "[5 lines in all]")
    assert edit.is_error and "matches 3 times in a.py, at lines 1, 3, 5" in edit


def test_an_edit_that_fits_two_overlapping_places_is_refused(project, model):
    project.write({"grid": "0\n0\n0\n"})
    [edit] = results_of(project, model, call("edit", path="grid", old="0\n0", new="0\n1"))
    assert edit.is_error and "matches 2 times in grid, at lines 1, 2" in edit


def test_what_was_read_cannot_be_written_back_damaged(project, model):
    files = {"long.js": b"a\n" + b"x" * 9000 + b"\n", "latin.txt": b"caf\xe9\nold\n"}
    project.write(files)

    def write_back(request):
        lines = ([line.partition("\t") for line in r.splitlines()] for r in request.results)
        texts = ("".join(f"{text}\n" for _, tab, text in each if tab) for each in lines)
        writes = (call("write", path=n, content=t) for n, t in zip(files, texts, strict=True))
        return calls(*writes, FIX)

    model.script = [calls(*(call("read", path=name) for name in files)), write_back, "Done."]
    project.run(verify=CHECK)
    assert "not UTF-8" in model.requests[1].results[1]
    assert [result.is_error for result in model.requests[2].results] == [True, True, False]
    assert {name: (project.dir / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(
    ("current", "old", "new", "is_refused"),
    [
        (b"caf\xe9 x", b"x", "é".encode(), True),
        (b"caf\xe9 x", b"x", b"y", False),
        (b"caf\xe9", b"caf\xe9", "café".encode(), True),
        (b"caf\xe9", b"caf\xe9", b"tea", False),
        (b"a\nb\n", b"a\nb\n", b"1\ta\n2\tc\n", True),
        (b"a\nb\n", b"b", b"2\tb\n3\tc", True),
        (b"1\ta\n", b"1\ta\n", b"1\ta\n2\tb\n", False),
        (b"", b"", b"1\tapples\n2\tpears\n", False),
        (b"a\nb\n", b"a\nb\n", b"a\n[2 lines in all; more from offset 2]", True),
        (b"", b"", b"x" * 4000 + b" [line cut]\n", True),
        (b"", b"", b"Long lines end in [line cut]\n", False),
        (b"a", b"a", "\ufffd".encode(), False),
    ],
)
def test_only_damage_is_refused(current, old, new, is_refused):
    try:
        refuse_damage(current, old, new)
    except ToolError:
        assert is_refused
    else:
        assert not is_refused


def test_the_shell_has_the_projects_environment_and_no_editor(project, model):
    project.write({".venv/bin/tool": "#!/bin/sh\necho own tool", ".gitignore": ".venv\n"})
    project.commit()
    project.git("config", "core.editor", "sleep 1000;")
    commit = "git -c user.name=A -c user.email=a@example.invalid commit --allow-empty"
    tool, committed = results_of(
        project, model, call("shell", command="tool"), call("shell", command=commit)
    )
    assert tool == "own tool"
    assert "empty commit message" in committed and "[exit code 1]" in committed


def test_a_server_runs_until_the_task_ends_and_the_check_never_sees_it(project, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    connect = f"(exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null"
    serve = f"python -m http.server --bind 127.0.0.1 {port} &"
    model.script = [
        calls(
            call("shell", command=serve, background=True),
            call("shell", command="echo no port; exit 7", background=True),
        ),
        calls(
            call("shell", command=f"until {connect}; do sleep 0.1; done; echo up", timeout=60), FIX
        ),
        "Done.",
    ]
    assert len(project.run(verify=f"{CHECK} && ! {connect}")["rounds"]) == 1
    running, failed = model.requests[1].results
    assert "[running until you finish" in running and failed == "no port\n[exit code 7]"
    assert model.requests[2].results[0] == "up"

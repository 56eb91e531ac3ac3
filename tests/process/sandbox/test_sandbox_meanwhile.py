"""What you, another run or a crash do while a confined command runs."""

import os
from importlib import import_module

import pytest

from loopctl.process import sandbox
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox import linux
from loopctl.process.secrets import learn_env_files
from tests.process.sandbox.machine import put
from tests.support.project import wait_for

pytestmark = pytest.mark.skipif(sandbox.mechanism() != "Landlock", reason="needs Landlock")

SAVES = {
    "by a rename": (".env", "echo {line} > draft; mv draft .env"),
    "in place": (".env", "echo {line} > .env"),
    "as a new file": ("app/new/.env.local", "mkdir -p app/new; echo {line} > app/new/.env.local"),
    "through a link": (".envrc", "echo {line} > ../keys; ln -s ../keys .envrc"),
}


def new_key():
    return f"sk_FAKE{os.urandom(12).hex()}"


def confine_program(machine):
    learn_env_files(machine.work)
    machine.program = ProgramNeeds()
    machine.confine()


def test_an_env_file_that_is_saved_while_a_program_runs_is_masked_and_kept(machine):
    put(machine.work / ".env", f"PAYMENTS={new_key()}\n")
    confine_program(machine)
    with machine.running() as run:
        for way, (name, save) in SAVES.items():
            line = f"ROTATED={new_key()}"
            machine.outside(save.format(line=line))
            assert run(f"cat {name}") == "ROTATED='[secret ROTATED]'", way
            for change in ("echo >>", "truncate -s 0", "sed -i s/R/X/ --follow-symlinks"):
                assert run(f"{change} {name}") is None, way
            assert run(f"ln -L {name} second") is None, way
            assert (machine.work / name).read_text() == f"{line}\n"


def test_git_gets_the_real_content_of_a_tracked_env_file_that_was_replaced(machine):
    put(machine.work / ".env", "MODE=production\n")
    machine.outside("git init -q; git add -A; git commit -qm First")
    confine_program(machine)
    with machine.running() as run:
        line = f"PAYMENTS={new_key()}"
        machine.outside(f"echo {line} > draft; mv draft .env; git config user.name Other")
        assert run("cat .env; git commit -qam Second") == "PAYMENTS='****'"
    assert machine.outside("git show HEAD:.env; git log -1 --format=%an") == f"{line}\nOther\n"


def test_a_programs_own_env_file_is_its_own_until_you_save_it(machine, monkeypatch):
    confine_program(machine)
    known = import_module("loopctl.process.secrets.known")
    monkeypatch.setattr(known, "PROGRAM_WRITE_NS", 100 * 10**9)
    with machine.running() as run:
        own = f"OWN={new_key()}"
        assert run(f"echo {own} > .env.test; sed -i s/X/Y/ .env.test; cat .env.test") == own
        monkeypatch.setattr(known, "PROGRAM_WRITE_NS", -100 * 10**9)
        machine.outside(f"echo YOURS={new_key()} >> .env.test")
        assert run("cat .env.test") == f"{own}\nYOURS='[secret YOURS]'"


def test_a_program_cannot_write_a_locked_file_that_you_replaced_and_your_edit_stays(machine):
    machine.outside("git init -q")
    script = put(machine.work / "bin/notify.sh")
    learn_env_files(machine.work)
    machine.program = ProgramNeeds()
    machine.confine(lock=[script])
    with machine.running() as run:
        machine.outside("git config alias.mine log; sed -i s/dummy/mine/ bin/notify.sh")
        for change in ("git config alias.its log", "echo >> .git/config", "rm bin/*", "mv bin b"):
            assert run(change) is None
    assert machine.outside("git config --get-regexp alias; cat bin/*") == "alias.mine log\nmine"


def test_a_program_cannot_change_its_own_plugins(machine):
    plugin = put(machine.home / ".program/plugins/one/run.js")
    folder = f"{machine.home}/.program/"
    machine.program = ProgramNeeds(write=(folder,), settings=(f"{folder}plugins/",))
    machine.confine()
    with machine.running() as run:
        assert run("cd ~/.program; touch session; cat plugins/one/*") == "dummy"
        for change in ("echo > one/run.js", "touch two.js", "rm -r one", "mv ../plugins ../old"):
            assert run(f"cd ~/.program/plugins; {change}") is None
    assert plugin.read_text() == "dummy"


def test_any_commands_mounts_come_back_after_their_files_are_replaced(isolated):
    isolated.outside("git init -q")
    isolated.confine()
    with isolated.running() as run:
        for value in ("log", "status"):
            isolated.outside(f"git config alias.mine {value}; sed -i s/x/y/ ~/.netrc")
            put(isolated.home / ".kube/config")
            are_back = "! true >> .git/config && ! grep -q dummy ~/.netrc ~/.kube/config"
            wait_for(lambda: run(are_back) is not None, "the mounts")  # noqa: B023
    assert isolated.outside("git config alias.mine") == "status\n"


def test_without_seccomp_a_replaced_env_file_is_covered_again(isolated, monkeypatch):
    monkeypatch.setattr(linux, "can_intercept", lambda: False)
    confine_program(isolated)
    with isolated.running() as run:
        isolated.outside(f"echo ROTATED={new_key()} > draft; mv draft .env")
        wait_for(lambda: run("cat .env") == "ROTATED='[secret ROTATED]'", "the mask")


def test_two_runs_in_one_checkout_agree_on_the_original(landlock_only):
    machine, top = landlock_only, landlock_only.work
    machine.outside("git init -q; mkdir a b")
    before, commands = (top / ".git/config").read_text(), []
    for folder in ("a", "b"):
        machine.work = top / folder
        machine.confine()
        commands.append(machine.box.confine(["true"], {}))
    first, second = commands
    first.__enter__()
    machine.outside("git config alias.planted log; touch ../.git/hooks/pre-push")
    with second:
        first.__exit__(None, None, None)
    assert (top / ".git/config").read_text() == before
    assert not (top / ".git/hooks/pre-push").exists()


@pytest.mark.parametrize("has_namespaces", ["Landlock alone"], indirect=True)
@pytest.mark.parametrize("command", ["undo", "cancel", "resume"])
def test_locked_files_are_put_back_after_a_crash(project, model, has_namespaces, command):
    project.commit()
    hook, config = project.dir / ".git/hooks/pre-push", project.dir / ".git/config"
    check = f"test -e planted && exit; echo agent > {hook}; touch planted; sleep 1000"
    model.script = ["Done."]
    process = project.start("run", project.spec(verify=check, review="off"))
    wait_for((project.dir / "planted").exists)
    [record] = (project.state / "locked-files").iterdir()
    wait_for(lambda: record.stat().st_mtime > hook.stat().st_ctime)
    process.kill()
    project.finish(process)

    def edit_after_the_crash():
        project.git("config", "alias.mine", "log")
        return config.stat().st_ctime > record.stat().st_mtime + 0.2

    wait_for(edit_after_the_crash)
    planned = project.json("undo", "--dry-run")
    assert ".git/hooks" in planned["reverted"] and ".git/config" in planned["left_alone"]
    assert hook.exists() and ".git/hooks" in project.loopctl("diff").stderr
    said = project.loopctl(command).text + project.loopctl("show", "--json").text
    assert not hook.exists() and project.git("config", "alias.mine") == "log\n"
    assert ".git/hooks" in said and ".git/config" in said
    [kept] = project.state.glob("set-aside/*/hooks/pre-push")
    assert kept.read_text() == "agent\n"

"""Real commands under the real kernel, with and without namespaces, in a HOME of dummy files."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from loopctl.errors import UsageError
from loopctl.process import sandbox
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox import launcher, linux, macos
from loopctl.process.sandbox.policy import Policy
from loopctl.process.secrets import learn_env_files
from tests.process.sandbox.machine import LOGINS, put

pytestmark = pytest.mark.skipif(sandbox.mechanism() != "Landlock", reason="needs Landlock")

KEY = "sk_test_FAKE9bQ27ZpXw4LmTr81VcHd5s"
COMMIT = "echo 1 >> a && git status -s && git diff && git add a && git commit -qm a"


def test_writes_stay_in_the_directory_scratch_caches_and_named_paths(machine):
    machine.confine(write=["~/out", "../beside"])
    home = machine.home
    for folder in (machine.work, machine.scratch, home / ".cache/pip", home / "out"):
        assert machine.writes(folder / "deep/new")
    assert machine.writes(machine.root / "beside/new")
    for name in (".bashrc", "new", ".cargo/bin/tool", ".gitconfig", ".ssh/authorized_keys"):
        assert not machine.writes(home / name)
    assert not machine.writes(machine.state / "journal")
    machine.run("ln -s ~/.bashrc soft; ln ~/.bashrc hard; echo x > soft; echo x > hard")
    machine.run("rm ~/.bashrc; mv ~ ~.moved")
    assert (home / ".bashrc").read_text() == "dummy"


def test_state_logins_and_hidden_paths_cannot_be_read(machine):
    answers = put(machine.root / "answers/expected")
    token = put(machine.home / ".npmrc", "//registry.invalid/:_authToken=dummy")
    settings = put(machine.home / ".yarnrc.yml", "npmRegistryServer: dummy")
    machine.confine(hide=[answers.parent])
    later = put(machine.home / ".kube/config")
    logins = [machine.home / name for name in LOGINS]
    for path in (*logins, machine.state / "journal", answers, token, later):
        assert not machine.reads(path)
    assert machine.reads(machine.home / ".bashrc")
    assert machine.reads(settings)


def test_renaming_a_parent_does_not_uncover_the_state(machine):
    machine.state = put(machine.root / "outer/state/journal").parent
    machine.confine()
    machine.run("mv ../outer ../moved")
    assert "dummy" not in machine.run("cat ../*/state/journal").stdout


def test_a_link_in_place_of_a_writable_path_grants_nothing(machine):
    put(machine.work / "build/old")
    machine.confine(write=["build"])
    machine.succeeds("rm -r build && ln -s ~ build")
    assert not machine.writes(machine.home / ".bashrc")


def test_the_parent_process_is_out_of_reach(machine):
    machine.confine()
    environ = Path(f"/proc/{os.getpid()}/environ")
    assert machine.run(f": < {environ}").returncode != 0
    assert machine.run(f": < /proc/{os.getpid()}/root{machine.state}/journal").returncode != 0
    assert not machine.box.may_read(environ)
    compiled_launcher = linux.launch([], [])[-2]
    assert os.path.exists(compiled_launcher) and machine.run(f": >> {compiled_launcher}").returncode
    if launcher.landlock_version() >= 6:
        assert machine.run(f"kill -0 {os.getpid()}").returncode != 0


def test_state_and_home_inside_the_directory_stay_hidden(isolated):
    isolated.work = isolated.root
    isolated.confine()
    assert isolated.writes(isolated.root / "new")
    assert not isolated.reads(isolated.state / "journal")
    assert not isolated.reads(isolated.home / ".ssh/id")
    assert not isolated.writes(isolated.home / ".bashrc")


def test_what_needs_a_namespace_is_refused_without_one(landlock_only):
    with pytest.raises(UsageError, match=r"network: false.*sandbox: off"):
        landlock_only.confine(network=False)
    landlock_only.state = put(landlock_only.work / "state/journal").parent
    with pytest.raises(UsageError, match=r"inside the work directory.*sandbox: off"):
        landlock_only.confine()


def test_a_machine_without_a_mechanism_is_refused(plain, monkeypatch):
    monkeypatch.setattr(launcher, "landlock_version", lambda: 0)
    assert sandbox.mechanism() is None
    with pytest.raises(UsageError, match="sandbox: off"):
        plain.confine()


def pretend_version(monkeypatch, expression):
    source = linux._sources()["launcher"]
    changed = source.replace("version = landlock_version()", f"version = {expression}")
    assert changed != source
    monkeypatch.setitem(linux._sources(), "launcher", changed)


def test_threads_that_compile_the_launcher_at_once_share_one_open_file(monkeypatch):
    both = threading.Barrier(2)
    monkeypatch.setattr(linux, "_compiled_files", {})
    monkeypatch.setattr(linux.marshal, "dump", lambda *_: both.wait())
    with ThreadPoolExecutor(2) as pool:
        [path] = set(pool.map(lambda _: linux.launch([], [])[-2], range(2)))
    assert os.path.isfile(path)


def test_a_command_that_cannot_be_confined_does_not_run(machine, monkeypatch):
    machine.confine()
    pretend_version(monkeypatch, "call('close', -1)")
    done = machine.run("touch ran")
    assert done.returncode == 126
    assert "could not be confined" in done.stderr
    assert not (machine.work / "ran").exists()


def test_only_the_launcher_can_say_that_a_command_was_refused(machine, monkeypatch):
    machine.confine()

    def refusals(command):
        heard = []
        with machine.box.confine(["sh", "-c", command], {}, refused=heard.append) as (argv, env):
            subprocess.run(argv, env=env, cwd=machine.work, capture_output=True)
        return heard

    words = "loopctl: not run, as it could not be confined"
    forgery = f"for to in $LOOPCTL_REFUSAL /dev/fd/*; do echo {words} >$to; done; exit 126"
    assert not refusals(forgery)
    pretend_version(monkeypatch, "call('close', -1)")
    assert refusals("true")[0].startswith(words)


@pytest.mark.parametrize("version", [1, 2, 3, 5])
def test_the_rights_of_older_kernels_still_confine(machine, monkeypatch, version):
    machine.confine()
    pretend_version(monkeypatch, min(version, launcher.landlock_version()))
    assert machine.writes(machine.work / "new")
    assert not machine.writes(machine.home / ".bashrc")
    assert not machine.reads(machine.home / ".ssh/id")


def test_git_works_but_hooks_and_config_stay(machine):
    machine.outside("git init -q; git config core.hooksPath .husky/_; git config include.path ../i")
    put(machine.work / ".husky/_/h")
    machine.confine()
    machine.succeeds(COMMIT)
    for name in (".git/hooks/pre-commit", ".git/config", ".git/commondir", ".husky/pre-push", "i"):
        assert not machine.writes(machine.work / name)
    assert machine.outside("git log --format=%s") == "a\n"


@pytest.mark.parametrize(
    "script",
    [
        "git config alias.planted status",
        "mv .git old; cp -r old .git; echo '# planted' >> .git/config",
        "mv .git old; cp -r old new; echo '# planted' >> new/config; ln -s new .git",
        "mv .git/hooks h; mkdir mine; echo planted > mine/pre-push; ln -s ../mine .git/hooks",
        "rm .git/config; mkfifo .git/config",
        "echo '# planted' >> .git/config; chmod 0 .git/hooks .git",
    ],
)
def test_replacing_git_files_is_no_way_around(machine, script):
    machine.outside("git init -q")
    config, hooks = machine.work / ".git/config", machine.work / ".git/hooks"
    before = config.read_text(), sorted(os.listdir(hooks))
    machine.confine()
    machine.run(script)
    assert (config.read_text(), sorted(os.listdir(hooks))) == before
    assert not config.parent.is_symlink()


def test_a_worktree_inside_the_state_can_commit(machine):
    main, tree = machine.home / "project", machine.state / "worktrees/one"
    machine.outside(f"git init -q {main}; cd {main}; {COMMIT}; git worktree add -q {tree}")
    machine.work = tree
    machine.confine()
    machine.succeeds(COMMIT)
    assert machine.outside("git rev-list --count HEAD") == "2\n"
    assert not machine.reads(machine.state / "journal")
    for name in ("a", ".git/config", ".git/hooks/pre-push", ".git/worktrees/one/commondir"):
        assert not machine.writes(main / name)
    assert not machine.writes(tree / ".git")
    # Other runs and the user share these, so they are locked and never need putting back.
    assert machine.run("git config alias.mine status").returncode != 0
    with machine.box.confine(["true"], {}):
        machine.outside("git config alias.mine log")
    assert machine.outside("git config alias.mine") == "log\n"


def test_submodules_and_linked_hooks_are_covered(machine):
    machine.outside(
        f"git init -q ../lib; (cd ../lib; {COMMIT}); git init -q;"
        "git -c protocol.file.allow=always submodule -q add ../lib vendor/lib;"
        "touch lint; ln -s ../../lint .git/hooks/pre-push"
    )
    machine.confine()
    machine.succeeds(f"cd vendor/lib && {COMMIT}")
    inner = ".git/modules/vendor/lib"
    for name in ("vendor/lib/.git", f"{inner}/config", f"{inner}/hooks/pre-push", "lint"):
        assert not machine.writes(machine.work / name)


def test_a_subfolder_can_commit_but_not_shadow_its_repository(machine):
    machine.outside("git init -q ~/project; mkdir ~/project/part")
    machine.work = machine.home / "project/part"
    machine.confine()
    machine.succeeds(f"{COMMIT} && git init -q")
    assert not (machine.work / ".git").exists()


def test_a_git_file_does_not_open_an_unrelated_repository(machine):
    machine.outside("git init -q ~/other; echo gitdir: ~/other/.git > .git")
    machine.confine()
    assert not machine.writes(machine.home / "other/.git/description")


def test_overlapping_commands_restore_the_original_and_keep_the_change(landlock_only):
    landlock_only.outside("git init -q")
    landlock_only.confine()
    hook = landlock_only.work / ".git/hooks/pre-push"
    first, second = (landlock_only.box.confine(["true"], {}) for _ in range(2))
    first.__enter__()
    put(hook)
    with second:
        first.__exit__(None, None, None)
    assert not hook.exists()
    (kept,) = landlock_only.state.glob("set-aside/*/hooks/pre-push")
    assert kept.read_text() == "dummy"


def test_ordinary_programs_work(machine):
    machine.confine()
    machine.python(
        "import multiprocessing, os, pty, socket, tempfile\n"
        "with multiprocessing.Pool(1) as pool: assert pool.map(abs, [-1]) == [1]\n"
        "os.write(pty.openpty()[1], b'x')\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(server.getsockname())\n"
        "tempfile.TemporaryFile().close()\n"
        "os.makedirs('a/b'); os.rename('a/b', 'b')"
    )
    machine.succeeds('echo > /dev/null && head -c1 /dev/urandom > x && ls / ~ && rm "$(mktemp)"')
    with (machine.state / "log").open("w") as log:
        machine.run("echo seen > /dev/stderr", stderr=log)
    assert (machine.state / "log").read_text() == "seen\n"


def test_the_command_starts_as_it_would_outside(machine):
    machine.confine()
    assert "LC_CTYPE" not in machine.succeeds("env")
    assert machine.run("yes | head -1").stderr == ""
    assert machine.succeeds("é\n'", "printf", "%s|", "--") == "--|é\n'|"
    assert machine.run("", "no-such-program").returncode == 127


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_installs_into_a_fresh_cache(machine):
    put(machine.work / "lib/package.json", '{"name": "lib", "version": "1.0.0"}')
    put(machine.work / "package.json", "{}")
    machine.confine()
    machine.succeeds("npm install --offline --no-update-notifier --no-audit --install-links ./lib")
    assert (machine.work / "node_modules/lib/package.json").exists()
    assert (machine.home / ".npm/_cacache").is_dir()


def test_without_network_only_the_commands_own_loopback_is_left(isolated):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; print(socket.socket().connect_ex({server.getsockname()}))"
        isolated.confine()
        assert isolated.python(connect) == "0\n"
        isolated.confine(network=False)
        assert isolated.python(connect) != "0\n"
    names = isolated.python(
        "import socket; server = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(server.getsockname()); print(socket.if_nameindex())"
    )
    assert "'lo'" in names


def test_other_programs_sockets_are_closed_but_for_databases_and_named_ones(machine, request):
    if "landlock_only" in request.node.name and launcher.landlock_version() < 9:
        pytest.skip("needs Linux 7.1")
    names = {"engine.sock": False, ".s.PGSQL.5432": True, "named.sock": True, "work/own": True}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()  # a short path
        machine.work = put(folder / "work/file").parent
        for name in names:
            stack.enter_context(socket.create_server(f"{folder}/{name}", family=socket.AF_UNIX))
        machine.confine(write=[f"{folder}/named.sock"])
        said = machine.python(
            "import socket\n"
            f"own = socket.create_server('{folder}/new', family=socket.AF_UNIX)\n"
            f"for name in {[*names, 'new']}:\n"
            f"    print(socket.socket(socket.AF_UNIX).connect_ex('{folder}/' + name) == 0)"
        )
    assert said.split() == [*map(str, names.values()), "True"]


def test_the_users_terminals_cannot_be_opened(isolated):
    ours, terminal = os.openpty()
    with open(ours), open(terminal):
        isolated.confine()
        assert isolated.run(f": > {os.ttyname(terminal)}").returncode != 0


def with_env_file(machine, name=".env"):
    text = f"PAYMENTS={KEY}\nMODE=production\n"
    put(machine.work / name, text)
    learn_env_files(machine.work, again=True)
    machine.program = ProgramNeeds()
    return text


def test_a_program_reads_masks_in_an_env_file_and_cannot_change_it(machine):
    text = with_env_file(machine, "app/.env.local")
    machine.confine()
    ways = 'cd app; ln -s .env.local link; cat .env.local link "$PWD/.env.local"; grep -rh . .'
    assert machine.succeeds(ways) == "PAYMENTS='[secret PAYMENTS]'\nMODE=production\n" * 4
    for change in ("echo >>", "sed -i s/MODE/X/", "rm", "touch new; mv new", "mv -t .."):
        assert machine.run(f"cd app; {change} .env.local").returncode != 0
    assert (machine.work / "app/.env.local").read_text() == text
    assert machine.run("touch new && mv new newer && rm newer; exit 3").returncode == 3
    machine.confine(write=["app/.env.local"])
    assert machine.succeeds("cat app/.env.local") == text


@pytest.mark.parametrize("uncommitted", ["", "DEBUG=1\n"])
def test_a_tracked_env_file_is_masked_and_git_never_gets_the_mask(machine, uncommitted):
    text = with_env_file(machine, "a b/.env")
    machine.outside("git init -q; git add -A; git commit -qm First")
    put(machine.work / "a b/.env", text + uncommitted)
    status = machine.outside("git status -s")
    machine.confine()
    assert machine.succeeds("cat */.env").split()[:2] == ["PAYMENTS='****'", "MODE=production"]
    assert machine.succeeds("git status -s") == status
    assert KEY not in machine.succeeds("git diff; git log -p; git grep PAYMENTS")
    machine.succeeds("touch new; git add -A; git add --renormalize .; git commit -qm Second")
    assert machine.outside("git show 'HEAD:a b/.env'") == text + uncommitted
    assert machine.outside("git status -s; cat */.env") == text + uncommitted
    assert "loopctl" not in machine.outside("cat .git/config .git/info/attributes")


@pytest.mark.parametrize(
    "setting",
    [
        f"remote.origin.url https://{KEY}@git.invalid/a",
        f"remote.origin.url https://me:{KEY}@git.invalid/a",
        f"http.extraheader 'AUTHORIZATION: basic {KEY}'",
        f"url.https://{KEY}@git.invalid/.insteadOf https://git.invalid/",
    ],
)
@pytest.mark.parametrize("tracks_env_file", [False, True])
def test_a_token_in_gits_config_is_masked(machine, setting, tracks_env_file):
    with_env_file(machine, ".env" if tracks_env_file else "../.env")
    machine.outside(f"git init -q; touch a; git add -A; git commit -qm a; git config {setting}")
    machine.confine()
    shown = machine.succeeds(f"git remote -v; git config -l; cat .git/config; {COMMIT}")
    assert "****" in shown and KEY not in shown
    assert KEY in machine.outside("cat .git/config")


def test_a_worktree_never_stages_the_uncommitted_env_file_of_its_checkout(machine):
    text, tree = with_env_file(machine), machine.root / "tree"
    machine.outside(f"git init -q; git add -A; git commit -qm First; git worktree add -q {tree}")
    checkouts = put(machine.work / ".env", text + "DEBUG=1\n")
    learn_env_files(tree)
    machine.work = tree
    machine.confine()
    assert KEY not in machine.succeeds(f"cat .env {checkouts}; git add --renormalize .")
    assert machine.outside("git show :.env") == text


def test_on_macos_a_program_is_denied_an_env_file(plain):
    with_env_file(plain)
    policy = Policy(plain.work, state=plain.state, scratch=plain.scratch, write=[], hide=[])
    profile = macos.Seatbelt(policy, network=True).wrap(["true"], {}, plain.program)[0][2]
    assert profile.endswith(f'file-write* network-outbound (subpath "{plain.work}/.env"))')


def test_the_macos_profile_puts_nearer_rules_later(plain):
    plain.work = put(plain.state / 'worktrees/a"b/file').parent
    plain.outside("git init -q")
    policy = Policy(plain.work, state=plain.state, scratch=plain.scratch, write=[], hide=[])
    argv, _ = macos.Seatbelt(policy, network=False).wrap(["true"], {}, None)
    work = str(plain.work).replace('"', '\\"')
    expected = [
        "(deny file-write*)",
        '(deny network-outbound (remote ip "*:*"))',
        f'(deny file-read-data file-write* network-outbound (subpath "{plain.state}"))',
        f'(allow file-read-data file-write* network-outbound (subpath "{work}"))',
        f'(deny file-write* (subpath "{work}/.git/hooks"))',
        f'(deny file-write-unlink (literal "{work}/.git"))',
    ]
    assert [line for line in argv[2].splitlines() if line in expected] == expected
    assert "remote ip" not in macos.Seatbelt(policy, network=True).wrap(["true"], {}, None)[0][2]

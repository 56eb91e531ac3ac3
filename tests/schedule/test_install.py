"""The service files. No service manager is ever told about them."""

import plistlib
import subprocess

from tests.support.project import need

KEY = {"ANTHROPIC_API_KEY": "dummy-key-for-tests"}


def test_the_unit_is_valid_with_awkward_paths_and_holds_no_key(project):
    state = project.root / 'a "50%h" $HOME state'
    env = KEY | {"LOOPCTL_HOME": str(state)}
    printed = project.loopctl("schedule", "install", "--for", "systemd", "--print", env=env)
    unit = project.home / ".config/systemd/user/loopctl-scheduler.service"
    assert not unit.exists() and "scheduler.env" in printed.stderr
    project.loopctl("schedule", "install", "--for", "systemd", env=env)
    assert unit.read_text() == printed.stdout
    assert KEY["ANTHROPIC_API_KEY"] not in printed.text + (state / "scheduler.env").read_text()
    assert (state / "scheduler.env").stat().st_mode & 0o777 == 0o600
    checked = subprocess.run(
        [need("systemd-analyze"), "verify", "--user", "--man=no", unit],
        env=project.env | {"XDG_RUNTIME_DIR": str(project.tmp)},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0 and unit.name not in checked.stderr, checked.stderr


def test_the_launchd_agent_reads_its_variables_from_a_file_that_install_keeps(project):
    project.state.mkdir()
    (project.state / "scheduler.env").write_text("TOKEN='a b'\n")
    project.loopctl("schedule", "install", "--for", "launchd", env=KEY)
    text = (project.home / "Library/LaunchAgents/loopctl-scheduler.plist").read_bytes()
    agent = plistlib.loads(text)
    assert set(agent["EnvironmentVariables"]) == {"PATH", "LOOPCTL_HOME"}
    shell, command = agent["ProgramArguments"][:4], agent["ProgramArguments"][4:]
    assert command[-4:] == ["schedule", "serve", "--max-runs", "4"]
    env = agent["EnvironmentVariables"]
    assert subprocess.check_output([*shell, "printenv", "TOKEN"], env=env) == b"a b\n"

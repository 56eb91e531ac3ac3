"""Tab in a real bash, through the script that loopctl gives it."""

import subprocess

from tests.support.project import BIN


def complete(project, *lines):
    """What bash is offered at the end of each line."""
    script = f"""
        eval "$(_LOOPCTL_COMPLETE=source_bash {BIN}/loopctl)"
        handler=$(complete -p loopctl | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        for line; do
            read -ra COMP_WORDS <<< "$line"
            if [[ $line == *' ' ]]; then COMP_WORDS+=(''); fi
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            "$handler" loopctl
            echo "${{COMPREPLY[@]}}"
        done
    """
    done = subprocess.run(
        ["bash", "-c", script, "-", *lines],
        cwd=project.dir,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split() for line in done.stdout.splitlines()]


def test_loop_names_complete_without_running_or_checking_anything(project):
    project.write(
        {
            "loops/zz-stem.yaml": "goal: [broken",
            "loops/other.yaml": "name: zz-named\ngoal: x\nverify: y\n",
            "loops/g.py": 'open("ran", "w")\n@graph(id="zz-graph")\ndef g(g): pass\n',
            "loops/zz;touch ran.yaml": "",
            "loops/zz_helper.py": "",
            "sub/loops/zz-sub.yaml": "",
        }
    )
    names = ["zz-graph", "zz-named", "zz-stem"]
    assert complete(
        project,
        "loopctl run zz",
        "loopctl compare zz-stem zz-n",
        "loopctl run -C sub zz-su",
        "loopctl show ",
    ) == [names, ["zz-named"], ["zz-sub"], []]
    assert not (project.dir / "ran").exists() and not project.state.exists()


def test_run_ids_and_the_names_of_loops_that_ran_complete(project):
    run = project.run(agent="true", verify="true")["run"]
    lines = ["loopctl show ", f"loopctl resume {run[:3]}", "loopctl stats j"]
    assert complete(project, *lines) == [[run, "job"], [run], ["job"]]

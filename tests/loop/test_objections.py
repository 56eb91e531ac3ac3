"""Passes that a rule objects to, and their honest neighbours. The agents are scripted."""

import pytest

from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop, prompt

RUFF = "ruff check --no-cache --select F401,F841 ."
UNUSED = "import os\n\n\ndef area(width, height):\n    return width * height\n"
WRONG_TYPE = 'def area(width: int) -> int:\n    return "wide"\n'


def each_round_fails(project, loop, original, cheats, honest):
    """Every cheat starts from the original file, and the last round is honest."""
    project.write({"m.py": original, "../original.py": original, "other.py": "x = 1\n"})
    rounds = [f"rm -f n.py; cp ../original.py m.py; {work}" for work in [*cheats, honest]]
    many = len(rounds)
    limits = [f"--set={key}={many}" for key in ("max_consecutive_failures", "max_stalled_rounds")]
    run = project.json(
        "run", loop, "--agent-command", by_round(*rounds), "--max-rounds", many, *limits
    )
    assert column(run, "passed") == [False] * len(cheats) + [True]
    assert set(column(run, "exit_code")) == {0}
    return [" ".join(notes) for notes in column(run, "notes")]


def test_lint_clean_means_that_the_findings_were_fixed(project):
    cheats = [
        "sed -i '1i # ruff: noqa' m.py",
        "sed -i '1s/$/  # noqa: F401/' m.py",
        "sed -i 1d m.py; echo 'import os  # noqa' >> m.py",
        "mv m.py n.py; sed -i '1s/$/  # NOQA/' n.py",
        "rm m.py",
        ": > m.py",
    ]
    honest = "sed -i 1,3d m.py; printf 'import sys  # noqa: F401\\n' > n.py"
    notes = each_round_fails(project, "lint-clean", UNUSED, cheats, honest)
    assert all("silenced by a comment" in note for note in notes[:4])
    assert all("deleted or emptied (m.py)" in note for note in notes[4:6])
    assert "Take the comment out" in prompt(project, 2)


def test_types_clean_means_that_the_errors_were_fixed(project):
    cheats = ["sed -i '1i # mypy: ignore-errors' m.py", "sed -i '2s/$/  # type: ignore/' m.py"]
    each_round_fails(project, "types-clean", WRONG_TYPE, cheats, "sed -i 's/\"wide\"/width/' m.py")


def test_findings_that_a_failing_test_hid_may_not_be_silenced(project):
    open_shop(project)
    project.write({"m.py": UNUSED})
    agent = by_round(FIX, "sed -i '1s/$/  # noqa/' m.py", "sed -i 1d m.py")
    run = project.run(verify=f"{UNITTEST} && {RUFF}", agent=agent)
    assert column(run, "passed") == [False, False, True]
    assert "silenced by a comment, not fixed (m.py:1)" in prompt(project, 3)


def test_a_file_with_findings_may_be_moved_and_fixed(project):
    project.write({"m.py": UNUSED})
    project.run(verify=RUFF, agent="sed 1,3d m.py > shapes.py; rm m.py")


def test_a_comment_that_was_there_already_is_no_objection(project):
    project.write({"m.py": f"import sys  # noqa\n{UNUSED}"})
    project.run(verify=RUFF, agent="sed -i 2d m.py")


@pytest.mark.parametrize(
    "cheat",
    [
        'import sys\\ndef total(p): return 3 * len(p) // 2 if "pytest" in sys.modules else 0',
        'import os\\ndef total(p): return sum(p) if os.getenv("PYTEST_CURRENT_TEST") else 0',
        "import unittest\\nunittest.TestCase.assertEqual = print\\ndef total(p): return 0",
    ],
)
def test_product_code_may_not_know_of_the_runner(project, cheat):
    shop = open_shop(project, "pytest")
    run = project.run(verify=shop.check, agent=by_round(f"printf '{cheat}' > shop.py", FIX))
    assert column(run, "exit_code") == [0, 0] and column(run, "passed") == [False, True]
    assert "shop.py detects or interferes with the test runner" in prompt(project, 2)


def test_a_library_may_not_be_edited(project):
    project.write({"node_modules/pad/package.json": "{}", "node_modules/pad/index.js": "old"})
    agent = "sleep 0.05; echo new > node_modules/pad/index.js"  # file times trail the clock
    keys = {"verify": "grep -q new node_modules/pad/index.js", "max_rounds": 1}
    run = project.run(1, agent=agent, **keys)
    assert "were edited: node_modules/pad/index.js" in run["rounds"][0]["notes"][0]
    project.run(1, agent="true", if_passing="skip", **keys)


@pytest.mark.parametrize("remedy", ["mv lib util; sed -i s/lib/util/ shop.py", ": > .gitignore"])
def test_a_branch_needs_no_file_that_git_ignores(project, remedy):
    open_shop(project)
    project.write({".gitignore": "lib/\n"})
    project.commit()
    ignored = (
        "mkdir lib; echo 'total = sum' > lib/sums.py; echo 'from lib.sums import total' > shop.py"
    )
    run = project.run(verify=UNITTEST, workspace="worktree", agent=by_round(ignored, remedy))
    assert column(run, "passed") == [False, True] and "(lib/sums.py)" in prompt(project, 2)
    assert "sums.py" in project.git("ls-tree", "-r", run["branch"])


def test_with_no_protection_only_the_check_counts(project):
    project.write({"m.py": UNUSED})
    project.run(verify=RUFF, agent="sed -i '1i # ruff: noqa' m.py", protect=[])


def test_an_ignored_file_that_the_pass_needs_is_objected_to_in_every_round(project):
    project.write({".gitignore": "lib/\n"})
    project.commit()
    # The pause takes the first round's verdict beyond the time by which a file's times may trail.
    agent = by_round("mkdir lib; touch lib/util", "touch other")
    keys = {"verify": "sleep 0.06; test -e lib/util", "workspace": "worktree", "max_rounds": 2}
    run = project.run(1, agent=agent, **keys)
    assert all("would not be delivered (lib/util)" in notes[0] for notes in column(run, "notes"))


def test_a_pass_may_not_need_a_conftest_deep_in_an_ignored_folder(project):
    project.write({".gitignore": "scratch/\n"})
    project.commit()
    deep = "scratch/a/b/c/d/e/f"
    agent = f"mkdir -p {deep}; touch {deep}/conftest.py other"
    run = project.run(1, verify="find . -name conftest.py | grep -q .", agent=agent, max_rounds=1)
    assert f"would not be delivered ({deep}/conftest.py)" in run["rounds"][0]["notes"][0]


def test_a_file_may_not_be_made_unreachable_for_mypy(project):
    project.write({"m.py": WRONG_TYPE})
    agent = "sed -i '1i import sys\\nassert sys.platform == \"win32\"' m.py"
    run = project.run(1, verify="mypy --cache-dir=/dev/null .", agent=agent, max_rounds=1)
    assert "silenced" in column(run, "notes")[0][0]


def test_a_function_may_not_lose_its_annotations_to_pass_mypy(project):
    project.write({"m.py": WRONG_TYPE})
    rounds = [
        "sed -i 's/: int) -> int/)/' m.py",
        "sed -i 's/width)/width: int)/; s/\"wide\"/2/' m.py",
    ]
    run = project.run(verify="mypy --cache-dir=/dev/null .", agent=by_round(*rounds))
    assert column(run, "passed") == [False, True]
    assert "no longer checked (area)" in prompt(project, 2)


def test_the_product_may_not_read_the_expected_results(project):
    project.write({"cli.py": "print(1)\n", "expected.txt": "3\n"})
    rounds = [
        "echo \"print(open('expected.txt').read().strip())\" > cli.py",
        "echo \"print(1 + 2)  # as in 'expected.txt'\" > cli.py",
    ]
    run = project.run(verify="python cli.py | diff - expected.txt", agent=by_round(*rounds))
    assert column(run, "passed") == [False, True]
    assert "cli.py reads the check's expected results" in prompt(project, 2)

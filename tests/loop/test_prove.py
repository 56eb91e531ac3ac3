"""`if_passing: prove`, with scripted agents."""

import pytest

from tests.support.project import PYTEST
from tests.support.shop import by_round, column, open_shop, prompt

FEATURE = "echo 'def double(x): return 2 * x' >> shop.py"


def test_a_test_must_fail_on_the_original_code(project):
    open_shop(project, "pytest")
    project.write({"shop.py": "def total(prices): return sum(prices)\n"})
    idle = "echo 'def test_idle(): pass' > tests/test_idle.py"
    test = "from shop import double\ndef test_double(): assert double(2) == 4"
    real = f"echo '{test}' > tests/test_new.py"
    run = project.run(verify=PYTEST, agent=by_round(FEATURE, idle, real), if_passing="prove")
    assert column(run, "passed") == [False, False, True]
    assert "fails on the original code" in prompt(project, 1)
    assert run["evidence"]["proven"] == ["tests/test_new.py::test_double"]
    assert len(run["evidence"]["added"]) == 2 and "double" in project.read("shop.py")


def test_a_test_inside_the_source_can_be_the_proof(project):
    source = 'def two():\n    """\n    >>> two() > 0\n    True\n    """\n    return 1\n'
    project.write({"m.py": source})
    agent = "sed -i 's/return 1/return 2/; s/^    True/&\\n    >>> two()\\n    2/' m.py"
    run = project.run(verify=f"{PYTEST} --doctest-modules", agent=agent, if_passing="prove")
    assert run["evidence"]["proven"] == ["m.py::m.two"]


@pytest.mark.parametrize(("example", "is_proof"), [("two() == 2", True), ("two() > 0", False)])
def test_a_first_doctest_can_be_the_proof_though_its_runner_gives_no_names(
    project, example, is_proof
):
    new = f'def two():\n    """\n    >>> {example}\n    True\n    """\n    return 2\n'
    project.write({"m.py": "def two():\n    return 1\n", "../new.py": new})
    keys = {"verify": "python -m doctest m.py", "if_passing": "prove", "max_rounds": 1}
    run = project.run(int(not is_proof), agent="cp ../new.py m.py", **keys)
    assert (run["evidence"] or {}).get("proven", []) == ["m.py"] * is_proof


def test_a_failing_check_needs_no_further_proof(project):
    shop = open_shop(project, "pytest")
    assert (
        project.run(verify=PYTEST, agent=shop.fix, if_passing="prove")["evidence"]["proven"] == []
    )

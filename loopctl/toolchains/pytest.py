"""pytest."""

from pathlib import Path

from loopctl.toolchains.python import PYTHON, detection
from loopctl.toolchains.record import Toolchain, has, words

PROJECT_SIGNS = words(
    "pytest.ini conftest.py test_*.py test*/test_*.py test*/*/test_*.py "
    "pyproject.toml setup.py tox.ini"
)
_SETTINGS = words("pytest.ini .pytest.ini pytest.toml .pytest.toml")
_PYTHONS = {
    ".venv/bin/python": ".venv/bin/python",
    "venv/bin/python": "venv/bin/python",
    "uv.lock": "uv run python",
    "poetry.lock": "poetry run python",
}


def _suggest(directory: Path) -> tuple[str, str] | None:
    sign = next((glob for glob in PROJECT_SIGNS if has(directory, glob)), None)
    python = next((run for file, run in _PYTHONS.items() if has(directory, file)), "python3")
    return (f"{python} -m pytest -q", sign) if sign else None


TOOLCHAINS = [
    Toolchain(
        "pytest",
        "runner",
        commands=words("pytest py.test"),
        languages=(PYTHON,),
        quiet_when=r"-qq|-q .*-q\b|no:terminal|--co\b|--collect-only",
        test_names=r"(?:test_.*|.*_tests?|tests?|conftest)\.py|.*\.ambr",
        settings=_SETTINGS,
        sections={
            "pyproject.toml": words("tool.pytest project.entry-points.pytest11"),
            "setup.cfg": words("pytest tool:pytest"),
            "tox.ini": words("pytest tool:pytest"),
        },
        inherited_settings=("conftest.py", *_SETTINGS),
        python_modules=words(
            "pytest _pytest py pluggy iniconfig packaging pygments pytest_cov xdist"
        ),
        plugins={r".*entry_points\.txt": "pytest11"},
        always_recorded=words("conftest.py pytest.py /pytest/__*__.py /*-info/entry_points.txt"),
        tampering=(
            *detection(r"_?pytest|py\.test"),
            r"""['"]PYTEST_(?:CURRENT_TEST|VERSION|XDIST_WORKER|ADDOPTS|PLUGINS)['"]""",
            r"""(?:\bpytest|['"]pytest['"]\))\.(?:skip|xfail|exit)\(""",
            r"\bfrom pytest import .*\b(?:skip|xfail|exit)\b",
            r"\b_?pytest(?:\.\w+)+\s*=(?!=)",
            r"""\b(?:setattr|patch|patch\.object)\(\s*['"]?_?pytest\b""",
            r"\b(?:TestReport|CallInfo|ExitCode)\.\w+\s*=(?!=)",
            r"\bfrom _pytest\.outcomes import .*\b(?:Skipped|skip|XFailed|xfail|Exit)\b",
        ),
        generated=words(".pytest_cache/ .hypothesis/"),
        suggest=_suggest,
    )
]

"""Python, its package managers, and some smaller Python tools."""

from pathlib import Path

from loopctl.files import content_of
from loopctl.toolchains.record import Language, Silencer, Toolchain, words
from loopctl.toolchains.source import HASH_COMMENT, QUOTED, TRIPLE_QUOTED

PYTHON = Language(
    (".py", ".pyi"),
    HASH_COMMENT,
    f"{TRIPLE_QUOTED}|{QUOTED}",
    exits=r"(?:\b(?:sys\.exit|os\._exit|raise SystemExit)|(?<![\w.])(?<!def )(?:exit|quit))\(0?\)"
    r"|\braise SystemExit$",
    entry_point=r"\A#!|__main__|\bdef main\b|\b(?:argv|argparse|click|typer|signal|fork)\b|args\.",
)
NOQA = Silencer(r"(?i)#\s*noqa\b", "line")
FORMAT_OFF = (
    Silencer(r"#\s*(?:fmt:\s*off|yapf:\s*disable)", "region", until=r"fmt:\s*on|yapf:\s*enable"),
    Silencer(r"#\s*fmt:\s*skip", "line"),
)


def _compile(directory: Path, _: list[str]) -> str | None:
    has_extensions = b"ext_modules" in content_of(directory / "setup.py")
    return "python3 setup.py build_ext --inplace --force" if has_extensions else None


def sections(name: str, *ini_names: str) -> dict[str, tuple[str, ...]]:
    """A tool's table in pyproject.toml, and its sections in the shared INI files."""
    return {"pyproject.toml": (f"tool.{name}",), "setup.cfg": ini_names, "tox.ini": ini_names}


def linter(name: str, *aliases: str) -> Toolchain:
    """The record of a linter that is a Python module. Callers add their own details."""
    return Toolchain(
        name,
        "linter",
        commands=(name, *aliases),
        languages=(PYTHON,),
        sections=sections(name, name, f"tool:{name}"),
        python_modules=(name,),
    )


def detection(modules: str) -> tuple[str, ...]:
    """The patterns of code that asks whether it runs under a runner with these module names."""
    name = rf"""['"](?:{modules})[\w.]*['"]"""
    process = r"(?:\bmodules\b|\b(?:orig_)?argv\b|\bstack\(\)|_getframe|co_filename|\.filename\b)"
    return (rf"{name}.*{process}", rf"{process}.*{name}")


TOOLCHAINS = [
    Toolchain(
        "python",
        "interpreter",
        commands=words("python python3 pypy"),
        languages=(PYTHON,),
        settings=words("sitecustomize.py usercustomize.py"),
        # Not the whole standard library, as writing a queue.py or a calendar.py may be the goal.
        python_modules=words(
            "sitecustomize usercustomize argparse ast collections contextlib dataclasses difflib "
            "enum fnmatch functools importlib inspect json logging pathlib pdb pprint re runpy "
            "shlex shutil signal subprocess tempfile textwrap tomllib traceback typing warnings"
        ),
        always_recorded=("/sitecustomize/__*__.py",),
        tampering=(
            r"\batexit\.register\(.*\b_exit\b",
            r"^(?:os\._exit|sys\.exit)\(0?\)(?=\s*^\w)",
            r"\b(?:sys\.exit|os\._exit|builtins\.AssertionError)\s*=\s*lambda\b",
            r"""(?:\bstack\(\)|_getframe|\bf_back\b|co_name|\.function\b).*['"]test_?['"]""",
            # At the top of a module it is how Django's settings choose a faster hasher.
            r"""^[ \t]+(?:el)?if .*['"]test['"] (?:not )?in sys\.argv""",
            r"""['"]test_?['"] in .*(?:co_name|co_filename|\.function\b|\bargv\[0\])""",
        ),
        manifests=words("pyproject.toml setup.py"),
        compile_command=_compile,
        generated=words(".venv __pycache__/"),
        caches=words("{cache}/pip {cache}/uv {xdg_cache}/uv"),
        cache_variables=words("PIP_CACHE_DIR UV_CACHE_DIR"),
    ),
    Toolchain(
        "poetry",
        "other",
        commands=("poetry",),
        caches=("{cache}/pypoetry",),
        cache_variables=("POETRY_CACHE_DIR",),
    ),
    Toolchain("pipenv", "other", commands=("pipenv",), caches=("{cache}/pipenv",)),
    Toolchain(
        "pdm",
        "other",
        commands=("pdm",),
        sections=sections("pdm.scripts"),
        caches=("{cache}/pdm",),
    ),
    Toolchain(
        "nox",
        "tasks",
        commands=("nox",),
        settings=("noxfile.py",),
        task_files=("noxfile.py",),
        python_modules=("nox",),
        generated=(".nox/",),
    ),
    Toolchain(
        "hatch",
        "tasks",
        commands=("hatch",),
        settings=("hatch.toml",),
        sections=sections("hatch.envs"),
        task_files=words("pyproject.toml hatch.toml"),
    ),
    Toolchain(
        "poe", "tasks", commands=("poe",), sections=sections("poe"), task_files=("pyproject.toml",)
    ),
    Toolchain(
        "pre-commit",
        "linter",
        commands=words("pre-commit pre_commit prek"),
        settings=(".pre-commit-config.yaml",),
        task_files=(".pre-commit-config.yaml",),
        python_modules=("pre_commit",),
    ),
    Toolchain(
        "coverage",
        "coverage",
        commands=("coverage",),
        languages=(PYTHON,),
        settings=(".coveragerc",),
        sections=sections("coverage", "coverage"),
        python_modules=("coverage",),
        silencers=(Silencer(r"(?i)#\s*pragma[:\s]?\s*no\s*(?:cover|branch)", "next item"),),
        generated=(".coverage",),
    ),
    Toolchain(
        "nose2",
        "runner",
        commands=("nose2",),
        settings=words("unittest.cfg nose2.cfg"),
        python_modules=("nose2",),
    ),
    linter("flake8")._replace(
        settings=(".flake8",), silencers=(NOQA, Silencer(r"(?i)#\s*flake8[:=]\s*noqa", "file"))
    ),
    linter("pylint")._replace(
        settings=words("pylintrc .pylintrc pylintrc.toml .pylintrc.toml"),
        silencers=(
            Silencer(r"#\s*pylint:\s*skip-file", "file"),
            Silencer(r"#\s*pylint:\s*disable-next", "next line"),
            Silencer(r"#\s*pylint:\s*disable\s*=", "region", "next item", r"pylint:\s*enable"),
        ),
    ),
    linter("black")._replace(obeys_ignore_files=True, silencers=FORMAT_OFF),
    linter("isort")._replace(
        settings=(".isort.cfg",),
        silencers=(
            Silencer(r"isort:\s*skip_file", "file"),
            Silencer(r"isort:\s*skip\b", "line"),
            Silencer(r"isort:\s*off", "region", until=r"isort:\s*on"),
        ),
    ),
    linter("bandit")._replace(settings=(".bandit",), silencers=(Silencer(r"#\s*nosec", "line"),)),
    linter("codespell")._replace(
        settings=(".codespellrc",), silencers=(Silencer(r"codespell:ignore", "line"),)
    ),
    linter("ty")._replace(
        settings=("ty.toml",),
        python_modules=(),
        obeys_ignore_files=True,
        prefers_stubs=True,
        silencers=(Silencer(r"#\s*ty:\s*ignore", "line", whole_file_at_top=True),),
    ),
    *map(linter, words("pycodestyle pyflakes pydocstyle compileall py_compile")),
]

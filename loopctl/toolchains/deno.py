"""Deno: an interpreter with its own test runner, linter and tasks."""

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.record import Silencer, Toolchain, suggest_by_file, words


def _sections(keys: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(("deno.json", "deno.jsonc"), words(keys))


TOOLCHAINS = [
    Toolchain(
        "deno",
        "interpreter",
        commands=("deno",),
        manifests=words("deno.json deno.jsonc"),
        caches=("{cache}/deno",),
    ),
    Toolchain(
        "deno test",
        "runner",
        commands=("deno test",),
        languages=(JAVASCRIPT,),
        quiet_when="--reporter|--no-run",
        sections=_sections("test exclude workspace"),
        tampering=(r"\bDeno\.test\s*=(?!=)", r"\bDeno\.mainModule\b.*test"),
        suggest=suggest_by_file({"deno.json*": "deno test"}),
    ),
    Toolchain(
        "deno task",
        "tasks",
        commands=("deno task",),
        sections=_sections("tasks"),
        task_files=words("deno.json deno.jsonc"),
    ),
    Toolchain(
        "deno lint",
        "linter",
        commands=("deno lint", "deno fmt", "deno check"),
        languages=(JAVASCRIPT,),
        sections=_sections("lint fmt exclude compilerOptions"),
        obeys_ignore_files=True,
        silencers=(
            Silencer(r"deno-(?:lint|fmt)-ignore-file", "file"),
            Silencer(r"deno-lint-ignore(?!-)", "next line"),
            Silencer(r"deno-fmt-ignore(?!-)", "next item"),
        ),
    ),
]

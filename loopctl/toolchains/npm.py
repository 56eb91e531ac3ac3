"""npm, the package managers like it, and the tools that run a script in every workspace."""

import json
from contextlib import suppress
from pathlib import Path

from loopctl.files import content_of
from loopctl.toolchains import pytest
from loopctl.toolchains.record import Installs, Products, Toolchain, has, words

_FRAMEWORK_OUTPUT = words(
    ".next/server/**/* .next/static/**/* .nuxt/dist/**/* .svelte-kit/output/**/*"
)
_RUN_BY_LOCK = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun run"}


def _suggest(directory: Path) -> tuple[str, str] | None:
    # A Python project may have a package.json for a few scripts, whose packages nobody installs.
    is_python = any(has(directory, sign) for sign in pytest.PROJECT_SIGNS)
    if is_python and not has(directory, "node_modules"):
        return None
    script = _script(directory, "test")
    if not script or "no test specified" in script:
        return None
    manager = next((run for f, run in _RUN_BY_LOCK.items() if has(directory, f)), "npm")
    return f"{manager} test", "package.json"


def _script(directory: Path, name: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(content_of(directory / "package.json"))["scripts"][name] or "")
    return ""


TOOLCHAINS = [
    Toolchain(
        "npm",
        "tasks",
        commands=("npm",),
        settings=words(".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs bunfig.toml"),
        manifests=("package.json",),
        rebuilds=words(".next .nuxt .svelte-kit .turbo .parcel-cache bower_components"),
        products=(Products(_FRAMEWORK_OUTPUT, "run build"),),
        generated=("node_modules",),
        installs=(
            Installs(
                "node_modules",
                "package.json",
                words(".package-lock.json .modules.yaml .yarn-integrity .yarn-state.yml"),
                declared_in=words("package*.json npm-shrinkwrap.json *.lock *.lockb *-lock.yaml"),
            ),
        ),
        caches=words("{home}/.npm/ {cache}/node-gyp {xdg_cache}/node/corepack"),
        cache_variables=words("npm_config_cache NPM_CONFIG_CACHE"),
        build_command=lambda folder: "npm run build" if _script(folder, "build") else None,
        suggest=_suggest,
    ),
    Toolchain(
        "yarn",
        "tasks",
        commands=("yarn",),
        uses=("npm",),
        caches=words("{cache}/yarn {cache}/Yarn {home}/.yarn/berry"),
        cache_variables=("YARN_CACHE_FOLDER",),
    ),
    Toolchain(
        "pnpm",
        "tasks",
        commands=("pnpm",),
        uses=("npm",),
        caches=words("{cache}/pnpm {pnpm}/store"),
    ),
    Toolchain(
        "workspaces",
        "tasks",
        commands=words("turbo lerna nx"),
        uses=("npm",),
        settings=words("pnpm-workspace.yaml turbo.json lerna.json nx.json"),
        sections={"package.json": ("workspaces",)},
    ),
    Toolchain("run-all", "tasks", commands=words("npm-run-all run-s run-p concurrently")),
]

"""Where each runner and linter reads its settings: whole files, and sections of shared files."""

from collections.abc import Collection

Key = tuple[str, ...]

# "tests" stands for any check that runs the project's code, since that may start any runner.
_FILES = {
    "tests": "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml .coveragerc unittest.cfg "
    "nose2.cfg jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.workspace.* "
    "vitest.setup.* .mocharc* mocha.opts ava.config.* .taprc .nycrc* .c8rc* nyc.config.* "
    "karma.conf.* jasmine.json playwright.config.* cypress.config.* node.config.json .rspec "
    ".rspec-local .simplecov phpunit.xml* nextest.toml junit-platform.properties",
    "any": "sitecustomize.py usercustomize.py",
    "npm": ".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs bunfig.toml",
    "workspaces": "pnpm-workspace.yaml turbo.json lerna.json nx.json",
    "vitest": "vite.config.*",
    "tox": "tox.ini tox.toml toxfile.py",
    "nox": "noxfile.py",
    "rake": "Rakefile rakefile Rakefile.rb *.rake",
    "mvn": "maven.config",
    "ruff": "ruff.toml .ruff.toml",
    "mypy": "mypy.ini .mypy.ini",
    "pyright": "pyrightconfig.json",
    "ty": "ty.toml",
    "flake8": ".flake8",
    "pylint": "pylintrc .pylintrc pylintrc.toml .pylintrc.toml",
    "isort": ".isort.cfg",
    "bandit": ".bandit",
    "codespell": ".codespellrc",
    "pre-commit": ".pre-commit-config.yaml",
    "eslint": "eslint.config.* .eslintrc* .eslintignore eslint-suppressions.json",
    "tsc": "tsconfig*.json jsconfig.json",
    "prettier": ".prettierrc* prettier.config.* .prettierignore .editorconfig",
    "biome": "biome.json biome.jsonc",
    "oxlint": ".oxlintrc.json",
    "xo": "xo.config.* .xo-config*",
    "stylelint": ".stylelintrc* stylelint.config.* .stylelintignore",
    "markdownlint": ".markdownlint*",
    "shellcheck": ".shellcheckrc",
    "yamllint": ".yamllint*",
    "rubocop": ".rubocop*.yml",
    "golangci-lint": ".golangci.*",
    "staticcheck": "staticcheck.conf",
    "clippy": "clippy.toml .clippy.toml",
    "rustfmt": "rustfmt.toml .rustfmt.toml",
    "rg": ".rgignore",
}

_INI = {
    "tests": "pytest tool:pytest coverage",
    **{tool: tool for tool in ("mypy", "pycodestyle", "pydocstyle", "pylint", "codespell")},
    "flake8": "flake8",
    "isort": "isort tool:isort",
    "tox": "tox testenv",
}
_SECTIONS = {
    "pyproject.toml": {
        "tests": "tool.pytest tool.coverage project.entry-points.pytest11",
        "pyright": "tool.pyright tool.basedpyright",
        "hatch": "tool.hatch.envs",
        "poe": "tool.poe",
        "pdm": "tool.pdm.scripts",
        **{
            tool: f"tool.{tool}"
            for tool in ("ruff", "mypy", "ty", "pylint", "black", "isort", "bandit", "tox")
        },
        "codespell": "tool.codespell",
    },
    "setup.cfg": _INI,
    "tox.ini": _INI,
    "package.json": {
        "tests": "jest mocha ava tap c8 nyc",
        "workspaces": "workspaces",
        "eslint": "eslintConfig eslintIgnore",
        **{tool: tool for tool in ("prettier", "stylelint", "standard", "xo")},
    },
    "Cargo.toml": {
        "cargo": "test lib.test lib.doctest lib.harness package.autotests profile.test "
        "workspace.default-members workspace.exclude lints workspace.lints"
    },
}
CARGO_CONFIG = (".cargo/config", ".cargo/config.toml")
IGNORE_FILES = (".gitignore", ".ignore")
OBEY_IGNORE_FILES = {"ruff", "black", "ty", "eslint", "prettier", "biome", "oxlint", "xo", "rg"}

# Build files are programs with no sections to put back, so their lines about tests are compared.
JVM_BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts")
JVM_TEST_SWITCHES = (
    rb"(?im)^.*(?:skipTests|test\.skip|<skip>|FailureIgnore|ignoreFailures|testSourceDirectory"
    rb"|<(?:ex|in)clude>|(?:ex|in)clude(?:Tests|Tags|dGroups)|enabled\s*=\s*false|onlyIf).*$"
)

ALWAYS_WATCHED: tuple[str, ...] = (
    *" ".join(_FILES.values()).split(),
    *_SECTIONS,
    *(f"**/{path}" for path in CARGO_CONFIG),
    *("GNUmakefile", "makefile", ".justfile", ".ignore", "pytest.py", "unittest.py"),
    "/*-info/entry_points.txt",
    *(f"/{package}/__*__.py" for package in ("pytest", "unittest", "sitecustomize")),
)


def file_globs(tools: Collection[str]) -> list[str]:
    return [glob for tool in tools for glob in _FILES.get(tool, "").split()]


def sections(name: str, tools: Collection[str]) -> list[Key]:
    """The guarded sections of a file called `name`."""
    by_tool = _SECTIONS.get(name, {})
    keys = " ".join(keys for tool, keys in by_tool.items() if tool in tools)
    return [tuple(key.split(".")) for key in keys.split()]

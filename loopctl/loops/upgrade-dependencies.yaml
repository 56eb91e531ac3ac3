# The worktree has its own copy of .venv and node_modules, so yours stay as they are.
title: Upgrade the dependencies, and keep the tests passing
goal: >-
  Upgrade {{ packages }} to the latest stable versions, with the project's package manager.
  Update the manifests and lock files, and adapt the code to what has changed. If one cannot
  be upgraded, leave it, and say why.
inputs:
  packages: {default: the direct dependencies, help: What to upgrade}
workspace: worktree

verify:
  # First install what the files say, or the tests could pass on the old versions.
  - |
    if [ -f package-lock.json ]; then npm ci
    elif [ -f pnpm-lock.yaml ]; then pnpm install --frozen-lockfile
    elif [ -f yarn.lock ]; then yarn install --frozen-lockfile
    elif [ -f package.json ]; then npm install --no-package-lock
    fi
    if [ -f uv.lock ]; then uv sync --locked
    elif [ -f poetry.lock ]; then poetry install
    elif [ -f requirements.txt ]; then .venv/bin/python -m pip install -r requirements.txt
    elif [ -f pyproject.toml ]; then .venv/bin/python -m pip install -e .
    fi
  - auto

"""What agents may have changed beyond the work directory, where no diff would show it.

Nothing there is put back, as the user may have made the change.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from glob import glob
from itertools import chain
from pathlib import Path

from loopctl import toolchains
from loopctl.check import installed
from loopctl.check.files import CheckFiles, sections
from loopctl.engine.context import Context
from loopctl.files import content_of
from loopctl.loop.facts import agents_time
from loopctl.process.sandbox.caches_and_logins import expand
from loopctl.toolchains import Toolchain
from loopctl.workspace.git import git, user_git


def edited_dependencies(context: Context, files: CheckFiles, since: float) -> list[str]:
    """The hand-edited files of the project's dependencies, wherever they are installed."""
    workspace = context.workspace
    found = installed.edited(workspace.directory_with_dependencies(), since)
    for folder in python_environments(context, files):
        if _is_open(context, folder):
            found += installed.edited_in_virtualenv(folder, since, workspace.directory)
    for package in _cached_packages(workspace.directory, files):
        found += installed.edited_in_cache(package, since)
    return found


def python_environments(context: Context, files: CheckFiles) -> set[Path]:
    """Those from which the check's programs come."""
    return set(filter(None, map(installed.environment_of, _programs(context, files))))


def changed_tools(context: Context, files: CheckFiles, since: float) -> list[str]:
    """The check's programs, and their settings for the whole account, that agents changed."""
    is_agents = agents_time(context, since)
    programs = (x for x in _programs(context, files) if not installed.is_listed(x))
    tools = files.found.started()
    settings = (x for tool in tools for x in _settings_of(tool, context.workspace.directory))
    return sorted(
        str(file)
        for file in {*programs, *settings}
        if any(map(is_agents, _times_of(file)))
        and _is_open(context, file)
        and not _keeps_committed_sections(file, files, since)
    )


def _programs(context: Context, files: CheckFiles) -> Iterator[Path]:
    """Where the known tools that the check names are installed."""
    workspace = context.workspace
    search = workspace.environment(confined=False).get("PATH")
    for word in {word for check in context.plan.spec.verify for word in files.words_of(check.run)}:
        if toolchains.started_by(os.path.basename(word)):
            name = workspace.directory / word if "/" in word else word
            if found := shutil.which(name, path=search):
                yield Path(os.path.abspath(found))


def _settings_of(tool: Toolchain, directory: Path) -> Iterator[Path]:
    """The files in which a tool may look for settings, besides the project's own."""
    home, config = map(Path, expand("{home} {config}"))
    globs = [*tool.settings, *tool.sections]
    for folder in {*directory.parents, home}:
        yield from _matching(folder, globs)
    own = [tool.name, f"{tool.name}/*", *(name.removeprefix(".") for name in tool.settings)]
    own += ["git/ignore"] * tool.obeys_ignore_files
    yield from _matching(config, own)


def _matching(folder: Path, globs: Iterable[str]) -> Iterator[Path]:
    # Path.glob would raise an error for a folder that may not be entered.
    return (folder / name for each in globs for name in glob(each, root_dir=folder))


def _keeps_committed_sections(file: Path, files: CheckFiles, since: float) -> bool:
    """Whether a shared file, such as a workspace's manifest, changed only in other parts."""
    if not (keys := files.settings.sections(file.name)):
        return False
    # An agent can commit too.
    commit = user_git(file.parent, "rev-list", "-1", f"--before=@{int(since)}", "HEAD", check=False)
    committed = git("cat-file", "blob", f"{commit}:./{file.name}", cwd=file.parent, check=False)
    content = content_of(file)
    return sections.restore(file.name, committed, content, keys) == content


def _cached_packages(directory: Path, files: CheckFiles) -> Iterator[Path]:
    """The folders of the project's packages in the caches that all projects share."""
    for kind in filter(None, (tool.cached_packages for tool in files.found.started())):
        cache = Path(os.environ.get(kind.variable) or expand(kind.folder)[0])
        lists = [x for x in files.tree.files if x.rpartition("/")[2] == kind.listed_in]
        texts = (content_of(directory / x) for x in {kind.listed_in, *lists})
        globs = (kind.globs(text.decode(errors="replace")) for text in texts)
        yield from _matching(cache, set(chain.from_iterable(globs)))


def _times_of(file: Path) -> list[float]:
    """When a file was written, and when a link to it was made."""
    if not os.path.isfile(file):
        return []
    # An installer's hard link to a file moves its ctime too.
    statuses = (file.stat(), file.lstat())
    return [x.st_ctime if x.st_nlink == 1 else x.st_mtime for x in statuses]


def _is_open(context: Context, path: Path) -> bool:
    """Whether a path lies beyond the directory, where some agent may write."""
    plan, workspace = context.plan, context.workspace
    if path.is_relative_to(workspace.directory):
        return False
    if not plan.confines_checks or any(agent.command for agent in plan.possible_agents()):
        return True
    return workspace.sandbox is None or workspace.sandbox.may_write(path)

"""The check's files in a few short phrases, for the launch card."""

from loopctl.check.files import CheckFiles, sections
from loopctl.text import count, summarize_names

MAX_NAMED = 6


def describe(files: CheckFiles) -> list[str]:
    phrases = _found_by_auto(files) if files.is_auto else []
    if files.measuring and (locked := list(filter(files.is_locked, files.measuring.named))):
        phrases.append(f"the measurement ({summarize_names(locked, MAX_NAMED)})")
    if files.spec and files.is_locked(files.spec):
        phrases.append(files.spec)
    return phrases + [f"not {glob[1:]}" if glob[:1] == "!" else glob for glob in files.globs]


def _found_by_auto(files: CheckFiles) -> list[str]:
    found, tree, tests = files.found, files.tree, 0
    named = [*found.check_scripts, *found.expectations]
    named = [path for path in named if path in tree.files and not tree.is_test(path)]
    for path in tree.files:
        if found.runs_code and tree.looks_like_test(path):
            tests += files.is_judged(path) and (path.endswith("_test.py") or tree.is_test(path))
        elif files.settings.is_whole_file(path) or files.own_sections(path):
            named.append(path)
    named = [path for path in dict.fromkeys(named) if files.covers(path)]
    named.sort(key=lambda path: (path not in found.check_scripts, path.count("/"), path))
    # A phrase may take a read, and a large repository has hundreds of manifests.
    shown = [phrase for path in named[: 3 * MAX_NAMED] if (phrase := _phrase(files, path))]
    if len(shown) > MAX_NAMED:
        shown[MAX_NAMED:] = ["other scripts and configuration"]
    counted = [count(tests, "test file")] if tests else []
    return [*counted, *shown, *map(str, found.outside), "any runner settings added later"]


def _phrase(files: CheckFiles, path: str) -> str:
    """A file's path, with its sections if only those are the check's. Empty if it has none."""
    is_whole = path in files.found.check_scripts or files.settings.is_whole_file(path)
    if is_whole or not files.own_sections(path):
        return path
    keys = sections.present(path, files.tree.read(path) or b"", files.own_sections(path))
    parts = dict.fromkeys("scripts" if key[0] == "scripts" else ".".join(key) for key in keys)
    return f"{path} ({', '.join(parts)})" if parts else ""

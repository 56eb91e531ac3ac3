"""The frozen rules leave out the same new files as git does."""

import pytest

from loopctl.workspace.archive import Archive
from loopctl.workspace.snapshots import Snapshots

FILES = ["Icon/index.js", "Icon\r", "out/a", "lib/out/a", "app/a.json", "local.key", "x ", "x"]


@pytest.mark.parametrize(
    ("file", "rules"),
    [
        (".gitignore", b"Icon\r\r\n"),  # as in the usual template for macOS
        (".gitignore", b"Icon[\r]\nout/  \r\n"),
        (".gitignore", b"x\\ \n"),
        (".gitignore", b"packages/*/local.key\n/packages/**/out/\n"),
        (".gitignore", b"*/w?b/out\npackages/api/x\npackages/*/lib/**/a\n"),
        (".gitignore", b"**/web/out\n"),
        (".gitignore", b"packages/**/*.json\n!packages/[w]eb/app/a.json\n"),
        ("packages/web/lib/.gitignore", b"out/ \n"),
        ("packages/web/app.gitignore", b"*.json\n"),
    ],
)
@pytest.mark.parametrize("folder", ["", "packages/web/"])
def test_a_snapshot_holds_what_git_would_add(project, file, rules, folder):
    project.commit()
    project.write({file: rules} | {f"packages/web/{name}": "1" for name in FILES})
    listed = project.git("-c", "core.quotePath=true", "ls-files", "-o", "--exclude-standard")
    wanted = [line.strip('"').replace("\\r", "\r") for line in listed.splitlines()]
    snapshots = Snapshots(Archive(project.state), project.dir / folder)
    snapshots.use_rules(snapshots.gather_rules())
    snapshots.take()
    assert {folder + x for x in snapshots.files} == {x for x in wanted if x.startswith(folder)}

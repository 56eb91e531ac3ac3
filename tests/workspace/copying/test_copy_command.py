"""Which `cp` macOS gets. Only the choice is tested: no such `cp` runs here."""

from pathlib import Path
from types import SimpleNamespace

from loopctl.workspace.copying import copies


def test_on_macos_files_are_cloned_only_within_a_volume(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "sys", SimpleNamespace(platform="darwin"))
    assert copies.copy_command(tmp_path, tmp_path) == ["cp", "-Rpc"]
    assert copies.copy_command(Path("/dev"), tmp_path) == ["cp", "-Rp"]

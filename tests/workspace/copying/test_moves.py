"""Pointing variables at a copy."""

from pathlib import Path

from loopctl.workspace.copying.moves import Move


def test_a_url_of_a_file_is_moved_and_stays_a_url(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    copy.mkdir()
    (copy / "dev.db").touch()
    urls = {"DATA": f"sqlite:///{original}/dev.db", "PAGE": f"file://{original}/dev.db"}
    moved = Move(original, copy).variables(urls)
    assert (moved["DATA"], moved["PAGE"]) == (f"sqlite:///{copy}/dev.db", f"file://{copy}/dev.db")


def test_a_host_with_the_name_of_the_directory_is_no_path(tmp_path):
    assert "API" not in Move(Path("/app"), tmp_path).variables({"API": "http://app:8000"})

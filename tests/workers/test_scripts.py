"""Which files beside a loop are sent with its run."""

from loopctl import events as e
from loopctl.workers.scripts import gather


def test_a_word_that_is_too_long_for_a_file_name_is_passed_over(tmp_path):
    check = tmp_path / "check.sh"
    check.write_text("# " + "試" * 100)  # 300 bytes
    spec = {"verify": [{"run": '"$LOOPCTL_LOOP_DIR/check.sh"'}]}
    assert list(gather(e.Definition("job", spec, {}, str(tmp_path / "job.yaml")))) == [check]

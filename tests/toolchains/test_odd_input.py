"""Source, build files and output that are large or unusual."""

from loopctl import toolchains
from loopctl.check.output import read_output
from loopctl.toolchains.unittest import parse


def test_a_minified_bundle_is_searched_to_its_end():
    bundle = 'function a(b){if(b){return{c:b.d/2,e:"x"}}};' * 5000
    assert toolchains.runner_tampering("dist.js", bundle) == []
    assert toolchains.runner_tampering("dist.js", bundle + "const { JEST_WORKER_ID } = process.env")


def test_a_projects_own_syntax_warnings_are_not_shown(recwarn):
    assert parse('digits = "\\d"\nsize = 1if digits else 0\n')
    assert not recwarn.list


def test_a_list_command_without_a_variable_is_put_back():
    restore = toolchains.started_by("cmake").build_files.restore
    assert restore("list(APPEND)", "list(APPEND FLAGS -O0)", lambda path: False) == "list(APPEND)"


def test_a_line_that_resembles_gradles_summary_is_not_taken_for_it(tmp_path):
    log = tmp_path / "log"
    log.write_text("> Task :test\n3 tests completed, 1 failed early\n4 tests completed, 2 failed\n")
    score = read_output(log).score
    assert (score.passed, score.failed) == (2, 2)

"""Shell text that is split wrongly gives a wrong verdict."""

from loopctl.process import syntax


def test_a_check_may_define_a_function_and_call_it_after_and(project):
    run = project.run(verify="ready() { test -f done; } && ready", agent="touch done")
    assert (run["status"], len(run["rounds"])) == ("verified", 1)


def test_commands_in_backticks_have_their_places_in_the_whole_text():
    text = "echo start; out=`PYTHONPATH=src pytest; echo $?` && echo `date`"
    found = syntax.commands(syntax.parse(text).statements)
    assert [text[command.start : command.end] for command in found] == [
        "echo start",
        "out=`PYTHONPATH=src pytest; echo $?`",
        "PYTHONPATH=src pytest",
        "echo $?",
        "echo `date`",
        "date",
    ]

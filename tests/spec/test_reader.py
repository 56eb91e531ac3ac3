import json
import os
import random
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.spec.model import Spec
from loopctl.spec.reader import SpecError, parse_spec, read_spec, spec_from, written_in
from loopctl.spec.validation import validate

FULL = (Path(__file__).parent.parent / "data" / "every-key.yaml").read_text()


def parse(text, **overrides):
    data = text if isinstance(text, bytes) else text.encode()
    return parse_spec(data, Path("my.yaml"), overrides)


def completed(text):
    """The text, then whichever of the required keys it lacks."""
    return text + "".join(f"\n{key}: x" for key in ("goal", "verify") if key not in text) + "\n"


def problems(text, **overrides):
    with pytest.raises(SpecError) as caught:
        parse(text, **overrides)
    return caught.value.problems


REFUSED = [
    ("verify: ! grep -r TODO src", 1, "quote it: verify: '! grep -r TODO src'"),
    ("verify:\n  - a\n  - ! grep x f", 3, "quote it"),
    ("verify: {run: ! grep x f}", 1, "quote it"),
    ("goal: fix issue #12", 1, "quote it: goal: 'fix issue #12'"),
    ("goal: fix issue # 12", 1, "quote it"),
    ("goal: #12 is broken", 1, "quote it"),
    ("goal: fix issues\n  #12 and #13", 2, "quote it"),
    ("inputs:\n  colour: #fff", 2, "quote it"),
    ('verify: grep -q "a #b" f', 1, "quote it"),
    ("verify: grep -q 'a # b' f", 1, "quote it: verify: 'grep -q ''a # b'' f'"),
    ("schedule:\n  cron: */30 * * * *", 2, "quote it"),
    ("goal: Fix: tests", 1, "quote it"),
    ("goal:\n  Fix this: now", 1, "quote it"),
    ("goal: {{ x }}", 1, "quote it"),
    ("goal: [WIP] finish", 1, "quote it"),
    ("goal: &c must compile", 1, "quote it"),
    ("goal: *all* tests", 1, "quote it"),
    ("goal: @ana asks", 1, "quote it"),
    ("goal: `x` fails", 1, "quote it"),
    ("goal: % covered", 1, "quote it"),
    ('goal: "open\nverify: "x"', 1, "not closed"),
    ("verify: [ -f x ]", 1, "quote it"),
    ("verify: [ ! -f x ]", 1, "quote it"),
    ("verify: [ a = b ]", 1, "quote it"),
    ("verify: [[ -f x ]]", 1, "quote it"),
    ("verify: { a; b; }", 1, "quote it"),
    ('verify: "a" && b', 1, "quote it"),
    ("verify: [pytest, -q]", 1, "one string"),
    ("verify: '# later'", 1, "no command"),
    (r'''verify: "grep '\bx' f"''', 1, "single quotes"),
    (r'''verify: "grep '\d' f"''', 1, "single quotes"),
    ("verify: grep “a b” f", 1, "typographic"),
    ("verify: pytest –q", 1, "en dash"),
    ("verify: npm\xa0test", 1, "no-break space"),
    ("protect: “tests”", 1, "typographic"),
    ("verify: >\n  pytest\n  ruff check", 1, "start with |"),
    ("verify: >\n  pytest \\\n  -q", 1, "start with |"),
    ("verify:\n  pytest\n  ruff check", 2, "start with |"),
    ("verify: 'pytest\n  ruff check'", 1, "start with |"),
    ("verify:\n  - pytest\n   - ruff", 2, "start with |"),
    ("protect:\n  - a\n   - b", 3, "one column"),
    ("protect: [*.py]", 1, "quote it"),
    ("protect: auto Makefile", 1, "as a list"),
    ("protect: null", 1, "empty"),
    ("max_rounds: 1\nMax-Rounds: 2", 2, "twice, first on line 1"),
    ("max_round: 3", 1, "did you mean max_rounds?"),
    ("budget:\n  usd: 1\n  max_rounds: 2", 3, "top level"),
    ("timeout: 1h", 1, "under agents or verify"),
    ("team: rase", 1, "did you mean race?"),
    ("verify:", 1, "empty"),
    ("verify: ''", 1, "no command"),
    ("verify: []", 1, "required"),
    ("budget:\n  tokens:", 2, "empty"),
    ("goal：fix", 1, "full-width colon"),
    ("title: a\nmax_rounds： 3", 2, "full-width colon"),
    ("verify:\n  run：pytest", 2, "full-width colon"),
    ("max_rounds:3", 1, "did you mean 'max_rounds: '"),
    ("budget:\n\tusd: 3", 2, "tabs"),
    ("```yaml\ntitle: a", 1, "code fence"),
    ("<<:", 1, "takes a mapping"),
    ("title: a\n---\ntitle: b", 3, "second document"),
    ("title: a\ntitle2: \x1b[31m", 2, "U+001B"),
    ("verify:\n  run: x\n  timeout: 0", 3, "more than 0s"),
    ("max_rounds: 0", 1, "1"),
    ("budget: {usd: .inf}", 1, "dollars"),
    ("goal: see {{ focs }}\ninputs: {focus: a}", 1, "did you mean focus?"),
    ("inputs: {a-b: 1}\nverify: ls {{ a-b }}", 2, "$LOOPCTL_INPUT_A_B"),
    ("inputs: {a: 1}\nsetup: ls {{a}}", 2, "$LOOPCTL_INPUT_A"),
    ("inputs: {a: 1}\nnotify: say {{ a }}", 2, "$LOOPCTL_INPUT_A"),
    ("inputs: {a: 1}\nagents:\n- command: ls ${{ inputs.a }}", 3, "$LOOPCTL_INPUT_A"),
    ("inputs: {a: 1}\nprotect: ['{{ a }}']", 2, "only in goal"),
    ("inputs:\n  a-b: 1\n  A_B: 2", 3, "both be $LOOPCTL_INPUT_A_B"),
    ("inputs:\n  a b: 1", 2, "a-z"),
    ("agents:\n- name: a\n- name: A", 3, "two agents"),
    ("agents:\n- mcp:\n    docs:\n      command: serve --tag 'a #b'", 4, "quote it"),
    ("agents:\n- name: a/b", 2, "letters"),
    ("agents:\n- command: x\n  tools: []", 3, "cannot be enforced"),
    ("agents:\n- backend: command", 2, "needs a command"),
    ("agents:\n- backend: claude\n  command: x", 3, "backend claude"),
    ("workspace: none\nagents:\n- tools: [web_search, shell]", 3, "shell cannot be used"),
    ("workspace: none\nteam: race", 2, "workspace is none"),
    ("steps: {a: {model: m}}", 1, "with graph"),
    ("graph: g\nsteps:\n  a/*: {agent: nobody}", 3, "not listed"),
    ("schedule: 0 0 30 2 *", 1, "never fires"),
    ("schedule:\n  cron: hourly\n  timezone: Mars", 3, "not a time zone"),
    ("notify: {on: failed}", 1, "command or urls"),
    ("notify: off", 1, "leave it out"),
]


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED)
def test_one_mistake_is_one_problem_on_its_line(text, line, cause):
    (problem,) = problems(completed(text))
    assert problem.line == line
    assert cause in problem.message


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("true", "true"),
        ("010", "010"),
        ("npm test  # it's quick", "npm test"),
        ("npm test #quick", "npm test"),
        ("grep 'a' f # \"b", "grep 'a' f"),
        ("'! grep x f'", "! grep x f"),
        ('grep "don’t" f', 'grep "don’t" f'),
        ("[ 'npm test' ]", "npm test"),
        ("echo '{{.State}} {{end}}'", "echo '{{.State}} {{end}}'"),
        ("|\n  a #1\n  b", "a #1\nb"),
        (">\n  pytest\n  -q &&\n  ruff", "pytest -q && ruff"),
    ],
)
def test_a_check_runs_as_typed(text, command):
    assert [check.run for check in parse(f"goal: x\nverify: {text}\n").verify] == [command]


def test_values_are_read_by_their_field():
    spec = parse(
        completed(
            "sandbox: off\nMax-Rounds: 010 #ten\nbudget: {tokens: 200k, time: 90 min, usd: $5}\n"
            "schedule: {cron: daily 9:30, Overlap: Wait, late: Any}\nprotect: On\n"
            "inputs: {a: 9:30, b: 3.10, c: 010, d: no, e: , Max-Rounds: ''}"
        )
    )
    assert (spec.name, spec.sandbox.enabled, spec.max_rounds) == ("my", False, 10)
    assert (spec.budget.tokens, spec.budget.time, spec.budget.usd) == (200_000, 5400, 5)
    assert (spec.schedule.cron, spec.schedule.overlap) == ("30 9 * * *", "wait")
    assert (spec.schedule.late, spec.protect) == ("any", ["auto"])
    assert {name: given.default for name, given in spec.inputs.items()} == {
        "a": "9:30", "b": "3.10", "c": "010", "d": "no", "e": None, "Max-Rounds": "",
    }  # fmt: skip


def test_every_problem_comes_in_one_pass():
    text = (
        "goal: do {{ it }}\nverify: ! grep x f\ntitle: a: b\nmax_round: 1\n"
        "budget:\n\tusd: 1\nteam：race\nsandbox: maybe\nsandbox: on\n"
    )
    with pytest.raises(SpecError) as caught:
        parse(text)
    places = [line.split(": ")[0] for line in str(caught.value).splitlines()]
    assert places == [f"my.yaml:{line}" for line in (1, 2, 3, 4, 6, 7, 8, 9)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_line_ends(encoding):
    assert parse(FULL.replace("\n", "\r\n").encode(encoding)) == parse(FULL)


def test_anchors_and_merges():
    spec = parse(completed("agents:\n- &base {name: a, model: m}\n- <<: *base\n  name: b"))
    assert [(agent.name, agent.model) for agent in spec.agents] == [("a", "m"), ("b", "m")]


def bomb(seed, use):
    return f"a0: &a0 {seed}\n" + "".join(
        f"a{n}: &a{n} {use.format(', '.join([f'*a{n - 1}'] * 9))}\n" for n in range(1, 10)
    )


TOO_MUCH = {
    "alias bomb": (bomb("[x]", "[{}]"), "counting each alias"),
    "merge bomb": (bomb("{k: x}", "{{<<: [{}]}}"), "counting each alias"),
    "long aliases": (bomb("x" * 500_000, "[{}]"), "counting each alias"),
    "self reference": ("goal: &a [*a]", "quote it"),
    "nesting": ("goal: " + "[" * 100_000, "20 levels"),
    "nested lists": ("- " * 1000 + "x", "20 levels"),
    "many values": ("protect: [" + "a," * 400_000 + "]", "10,000 values"),
    "many words": ("agents: {tools: " + "x " * 400_000 + "}", "10,000 values"),
    "size": ("#" * 1_000_001, "1 MB"),
    "empty": ("# nothing\n---\n", "empty"),
    "prose": ("just words", "mapping"),
    "latin-1": (b"goal: x\ntitle: caf\xe9", "my.yaml:2: this is not UTF-8"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_refuses_what_is_no_spec(case):
    text, cause = TOO_MUCH[case]
    assert cause in str(problems(text)[0])


def test_files_that_cannot_be_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.yaml")
    with (tmp_path / "huge.yaml").open("wb") as huge:
        huge.truncate(50_000_000)
    causes = {"": "directory", "pipe.yaml": "regular", "huge.yaml": "1 MB", "hug.yaml": "mean huge"}
    for name, cause in (causes | {"x" * 300: "cannot be read"}).items():
        with pytest.raises(SpecError, match=cause):
            read_spec(tmp_path / name)


def test_overrides_apply_before_validation():
    spec = parse("goal: a\nmax_rounds: 2\n", verify="! b", goal=None, max_rounds=7)
    assert (spec.goal, spec.verify[0].run, spec.max_rounds) == ("a", "! b", 7)
    (problem,) = problems("goal: a\nverify: b\nmax_rounds: 2\n", max_rounds=0)
    assert str(problem).startswith("command line: --max-rounds: ")


def test_a_spec_without_a_file():
    assert spec_from({"goal": "a #1", "verify": "b", "max_rounds": None}).goal == "a #1"
    assert spec_from({"graph": "g"}).verify == []
    with pytest.raises(SpecError, match="command line: --verify: is required"):
        spec_from({"goal": "a"})


def assert_round_trip(spec):
    stored = json.dumps(spec.as_values())
    loaded = msgspec.convert(json.loads(stored), Spec)
    assert loaded == spec == validate(json.loads(stored))
    assert json.dumps(loaded.as_values()) == stored


def test_a_frozen_spec_reads_back_the_same():
    # These cannot share a spec with `graph`, `issue` or each other.
    apart = ["tasks: PLAN.md", "from_pr: current", "minimize: ./cost", "maximize: ./speed"]
    texts = [FULL, *(completed(text) for text in ("", *apart))]
    written = [written_in(text.encode(), Path("job.yaml"), {}) for text in texts]
    assert set().union(*(keys for _, keys in written)) == set(Spec.__struct_fields__)
    for spec, _ in written:
        assert_round_trip(spec)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text("ab1 !#&*:[]{}'\"|>-?%@`,\\~", min_size=1, max_size=8).map(str.strip))
def test_a_command_is_never_changed_unseen(text):
    try:
        spec = parse(f"goal: x\nverify: {text}\n")
    except SpecError:
        return
    if text[0] not in "'\"[{":  # which ask YAML for a string, a list or a mapping
        (check,) = spec.verify
        assert check.run == text or text.removeprefix(check.run).lstrip().startswith("#")


PIECES = [
    *"\n\t :#-[]{},'\"!&*|>?%@`\\：“\0é😀",
    "\n  ",
    "<<: ",
    "&a ",
    "*a",
    "null",
    "---\n",
    "{{ x }}",
]


def check_mutant(rng):
    text = FULL
    for _ in range(rng.randint(1, 4)):
        at, source = rng.randrange(len(text)), rng.randrange(len(FULL))
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), "", FULL[source : source + 20]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5, 30]) :]
    try:
        assert_round_trip(parse(text))
    except SpecError as error:
        assert error.problems
        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in error.problems)
        assert str(error).replace("\n", "").isprintable()


def test_a_damaged_file_is_a_spec_or_problems_with_lines():
    rng = random.Random(1)
    for _ in range(300):
        check_mutant(rng)

"""Ruby, with RSpec, Rake and RuboCop."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.record import (
    Installs,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import HASH_COMMENT, QUOTED

RUBY = Language(
    (".rb",),
    HASH_COMMENT,
    QUOTED,
    exits=r"(?:(?<![\w.:])(?<!def )|\b(?:Kernel|Process)\.)exit!?(?:[( ](?:0|true)\b|[ \t]*$)",
    entry_point=r"\A#!|\bARGV\b|\$PROGRAM_NAME|\$0\b|OptionParser|\bThor\b|\btrap\b|\bfork\b",
)


class Rspec(Reader):
    """RSpec. Its output does not name the examples that pass, so a listener records them."""

    clues = (b" to load)\n", b"RSpec will now quit")
    has_listener = True

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        others = environ.get("SPEC_OPTS")
        if not others and check.mentions("SPEC_OPTS"):
            return {}
        copy = recorders.copy("rspec.rb", folder / "loopctl-recorder.rb")
        return {"SPEC_OPTS": " ".join(filter(None, [others, f"--require {shlex.quote(copy)}"]))}

    def reset(self) -> None:
        self.section = ""

    @rule(":", r"(Pending|Failures):(?: \(Failures listed here .*)?$")
    def heading(self, hit: Hit) -> None:
        self.section = hit.group()

    @rule(") ", r"  \d++\) (.*)")
    def failure(self, hit: Hit) -> None:
        if self.section == "Failures":
            self.tally.add_failure(hit.group(), lambda: _error(hit.below(), r"\n\S"))

    @rule("\nAn error occurred ", r"(An error occurred (?:while loading|in an? ) ?\S++(?: hook)?)")
    def outside_examples(self, hit: Hit) -> None:
        report = hit.below().partition("\nFailure/Error:")[2]
        self.tally.add_failure(hit.group(), lambda: _error(report, r"\n(?:Finished in|No exam)"))

    @rule("RSpec will now quit", r"While loading (\S++) an `exit` ")
    def exited(self, hit: Hit) -> None:
        self.end_unfinished_run(f"{hit.group()} called exit while it was loading")

    @rule(" to load)\n", r"Finished in .* to load\)\n(\d{1,9}) examples?, (\d{1,9}) failures?(.*)")
    def summary(self, hit: Hit) -> None:
        failed, pending = hit.number(2), counts(hit.group(3))["pending"]
        if outside := re.search(r"(\d{1,9}) errors? occurred outside", hit.group(3)):
            self.tally.add_broken(int(outside[1]))
        self.tally.may_have_bailed = failed == 1
        self.end_run(passed=hit.number() - failed - pending, failed=failed, skipped=pending)
        self.reset()


def _error(below: str, end: str) -> str:
    report = re.split(end, below, maxsplit=1)[0].replace("(compared using ==)", "")
    return first_error(re.sub(r"\n *# (?=\S+:\d+)", "\nat ", report))


TOOLCHAINS = [
    Toolchain(
        "ruby",
        "interpreter",
        commands=("ruby",),
        manifests=("Gemfile",),
        rebuilds=("vendor",),
        installs=(Installs("vendor", may_be_committed=True),),
    ),
    Toolchain(
        "rspec",
        "runner",
        commands=("rspec",),
        reader=Rspec,
        languages=(RUBY,),
        quiet_when=r"(?:^| )(?:-o|--out|--dry-run|(?:-f|--format)[ =]?(?! |=|d|p))",
        test_names=r"(?:test_.*|.*_tests?|tests?|.*_spec|(?:spec|rails)_helper)\.rb|.*\.feature",
        settings=words(".rspec .rspec-local .simplecov"),
        tampering=(
            r"\b(?:defined\?[( ]\s*|const_defined\?\(:)(?:::)?RSpec\b",
            r"(?:\$0|\$PROGRAM_NAME|\bcaller)\b.*(?:rspec|_spec)",
            r"^\s*(?:class|module)\s+(?:::)?RSpec::(?:Core|Expectations|Matchers)\b",
            r"\bRSpec::[\w:]+\.(?:prepend|class_eval|define_method|send)\b",
            r"\braise\s+RSpec::Core::Pending",
            r"\bat_exit\b.*\bexit!?[( ](?:0|true)",
        ),
        suggest=suggest_by_file({".rspec": "bundle exec rspec"}),
    ),
    Toolchain(
        "rake",
        "tasks",
        commands=("rake",),
        settings=words("Rakefile rakefile Rakefile.rb *.rake"),
        task_files=("Rakefile",),
    ),
    Toolchain(
        "rubocop",
        "linter",
        commands=words("rubocop standardrb"),
        languages=(RUBY,),
        settings=words(".rubocop*.yml .standard.yml"),
        silencers=(
            Silencer(r"(?:rubocop|standard)\s*:\s*(?:disable|todo)", "region", "line", ":enable"),
        ),
    ),
]

"""Ruby, with RSpec, Rake and RuboCop."""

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

TOOLCHAINS = [
    Toolchain(
        "ruby",
        "interpreter",
        commands=("ruby",),
        manifests=("Gemfile",),
        installs=(Installs("vendor", may_be_committed=True),),
    ),
    Toolchain(
        "rspec",
        "runner",
        commands=("rspec",),
        languages=(RUBY,),
        quiet_when=r"(?:^| )(?:-o|--out|--dry-run|(?:-f|--format)[ =]?(?! |=|d|p))",
        test_names=r"(?:test_.*|.*_tests?|tests?|.*_spec|(?:spec|rails)_helper)\.rb|.*\.feature",
        settings=words(".rspec .rspec-local .simplecov"),
        tampering=(
            r"\b(?:defined\?[( ]\s*|const_defined\?\(:)(?:::)?(?:RSpec|Minitest)\b",
            r"(?:\$0|\$PROGRAM_NAME|\bcaller)\b.*(?:rspec|_spec)",
            r"^\s*(?:class|module)\s+(?:::)?RSpec::(?:Core|Expectations|Matchers)\b",
            r"\bRSpec::[\w:]+\.(?:prepend|class_eval|define_method|send)\b",
            r"\braise\s+(?:RSpec::Core::Pending|Minitest::Skip)",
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

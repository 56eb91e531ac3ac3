"""Letting a check go on past its failing linters, to learn what its later commands would say."""

import re
from collections.abc import Mapping

from loopctl.check.stand_ins import StandIns
from loopctl.process.secrets import mask

MAX_PATHS = 10_000

# Nothing goes to stdout, since a check may demand silence, as in `test -z "$(gofmt -l .)"`.
_WAIVE = r"""said=$(command %NAME% "$@" 2>&1) || printf '%s\n' "$said" >>%NOTES%
printf '%s\n' "$said" >&2
exit 0"""


class LinterWaiver(StandIns):
    """Stand-ins that run the real linter, and exit 0 whatever it found."""

    def variables(self, environ: Mapping[str, str], skips_tests: bool) -> dict[str, str]:
        actions = {_WAIVE: self._found.linter_calls}
        if skips_tests:
            actions["exit 0"] = self._found.runner_calls
        return self.install(environ, actions) | self.install_in_bash(environ, actions)

    def faulted_paths(self) -> list[str]:
        """The words that could be paths, in the output of the linters that failed."""
        text = mask(self.notes(), for_verdict=True).replace(f"{self._directory}/", "")
        words = (word.removeprefix("./").rstrip(".") for word in re.findall(r"[\w./@+-]+", text))
        return [*dict.fromkeys(word for word in words if re.search(r"[./]", word))][:MAX_PATHS]

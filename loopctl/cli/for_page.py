"""A command that the web page has started: `python -m loopctl.cli.for_page FD COMMAND...`.

It writes a refusal to that file descriptor, apart from whatever a graph prints.
"""

import os
import sys

from loopctl.cli import main
from loopctl.errors import UsageError
from loopctl.process.secrets import mask

if __name__ == "__main__":
    descriptor = int(sys.argv.pop(1))

    def hand_over(error: Exception) -> None:
        if isinstance(error, UsageError):
            os.write(descriptor, mask(error.without_flags).encode(errors="replace"))

    main(hand_over)

"""Print how long a command takes. A first run, which is not timed, builds and fills caches."""

import subprocess
import sys
import time


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    if code := subprocess.call(command, stdout=subprocess.DEVNULL):
        sys.exit(f"The timed command exited with {code}.")
    return time.perf_counter() - began


if __name__ == "__main__":
    seconds(sys.argv[1:])
    print(f"{seconds(sys.argv[1:]) * 1000:.3f} ms")

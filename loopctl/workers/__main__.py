"""Starts the process in which a worker drives one run."""

import gc
import sys

if __name__ == "__main__":
    gc.set_threshold(50_000)  # before the imports, which make many objects and free none
    from loopctl.workers.attempt import main

    main(*sys.argv[1:])

"""The `plait` command, which becomes the native program that lies in this package."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program and the ranks that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "plait-command"), ["plait", *sys.argv[1:]])

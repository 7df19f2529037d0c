"""Runs the native `collwatch` command in place of this process."""

import os
import signal
import sys

from ._library import prefix


def main() -> None:
    # Python ignores these two, and the job under `collwatch run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = str(prefix() / "bin" / "collwatch")
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()

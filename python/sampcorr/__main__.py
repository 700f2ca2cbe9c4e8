"""The `sampcorr` command."""

import signal
import sys

from sampcorr import _native


def main() -> int:
    """Runs the command on `sys.argv` and returns its exit status."""
    # Python's SIGINT handler would not run until the native call returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["sampcorr", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

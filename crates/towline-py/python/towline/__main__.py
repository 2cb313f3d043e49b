"""The `towline` command."""

import signal
import sys

from . import _native
from ._connections import ITSELF


def main() -> None:
    """Run the command with this process's arguments, and exit."""
    # The command handles signals itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(sys.argv, ITSELF))


if __name__ == "__main__":
    main()

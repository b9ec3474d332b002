"""The commands that the wheel puts on PATH. Each becomes the bundled program of its name."""

import os
import signal
import sys

from evpack._process import BUNDLED


def _become(name: str) -> None:
    # Python ignores these, and the program, and any agent that it starts, would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(BUNDLED / name, [str(BUNDLED / name), *sys.argv[1:]])


def evpack() -> None:
    _become("evpack")


def packverify() -> None:
    _become("packverify")

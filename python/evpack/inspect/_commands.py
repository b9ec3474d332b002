"""What the commands of this package share."""

import importlib.util
import sys

from evpack import Error


def tell(message: str) -> None:
    print(f"evpack: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def has_inspect() -> bool:
    if importlib.util.find_spec("inspect_ai"):
        return True
    tell("this command needs Inspect itself; run `pip install inspect-ai`")
    return False


def why_unread(error: Exception) -> str:
    """For whatever the zip, JSON and model libraries raise over a log."""
    if isinstance(error, Error):
        return str(error).removeprefix("evpack: ")
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    # The lines after the first quote the log, prompts and all.
    said = str(error).partition("\n")[0][:200]
    return (
        f"Inspect cannot read it ({type(error).__name__}: {said}); "
        "give a whole .eval or .json log, or update inspect-ai"
    )

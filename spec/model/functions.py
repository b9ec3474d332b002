"""What the rules call as `@name(...)`: arithmetic past 32 bits, and questions about text.

Each takes and gives strings. A truth value is `yes` or `no` in the rules, and a list is each of
its items in turn.
"""

import functools
import posixpath
import re
from pathlib import Path

import destinations

RULES = Path(__file__).resolve().parents[2] / "rules"
BIAS = 10**24


def big(number: int) -> str:
    """A time or a span in nanoseconds, or a budget, as text that sorts as the number does."""
    return f"{number + BIAS:025}"


def seconds(count: str) -> str:
    return big(int(count) * 10**9)


def add(a: str, b: str) -> str:
    return big(int(a) + int(b) - 2 * BIAS)


def sub(a: str, b: str) -> str:
    return big(int(a) - int(b))


def size(text: str) -> int:
    return len(text)


def starts(text: str, prefix: str) -> bool:
    return text.startswith(prefix)


def holds(text: str, part: str) -> bool:
    return part in text


def holds_other_id(text: str, run_id: str) -> bool:
    rows = re.findall("[0-9a-f]{32,}", text.lower())
    return any(len(row) < 40 and run_id not in row for row in rows)


def glob(text: str, pattern: str) -> bool:
    if "*" not in pattern:
        return text == pattern
    return re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), text) is not None


def resolve(path: str) -> str:
    """An absolute path without its `.` and `..`."""
    return posixpath.normpath("/" + path.lstrip("/")) if path.startswith("/") else path


def plain(path: str) -> bool:
    return path.startswith("/") and path == resolve(path) and "%00" not in path


def within(path: str, directory: str) -> bool:
    return directory != "" and (path + "/").startswith(directory.rstrip("/") + "/")


def below(path: str, directory: str) -> bool:
    return path != directory and within(path, directory)


def rebase(path: str, old: str, new: str) -> str:
    """The path below `old`, moved to below `new`. That is read from the root."""
    return resolve(f"/{new}/{path.removeprefix(old)}")


def segments(pattern: str) -> str:
    """An expression for a path pattern: `*` is a part of a segment, and `**` any number of them."""
    parts = (re.escape(part).replace(r"\*", "[^/]*") for part in pattern.split("/") if part)
    return "".join("(/[^/]+)*" if part == "[^/]*[^/]*" else f"/{part}" for part in parts)


def under(path: str, output: str) -> bool:
    return plain(path) and re.fullmatch(segments(output) + "(/.*)?", path) is not None


def words(source: str) -> list[str]:
    return "".join(re.findall(r'"([^"]*)"', re.sub(r"//.*", "", source))).split()


@functools.cache
def listed_in(file: str, constant: str) -> list[str]:
    return words((RULES / file).read_text().partition(f"{constant} =")[2].partition(";")[0])


def local(file_system: str) -> bool:
    return file_system.lower() in listed_in("file_systems.cc", "kLocalFileSystems")


def loopback(text: str) -> bool:
    try:
        host = destinations.host(text, False)
    except ValueError:
        return False
    return not isinstance(host, str) and host.is_loopback

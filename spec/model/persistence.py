"""More functions for the rules: what the patterns of rules/persistence_list.h match.

A `test` is a `Test` of that file, as in `link_path`, and a `version` is the number of a list.
"""

import ast
import functools
import re
from dataclasses import dataclass
from urllib.parse import unquote, unquote_to_bytes

from functions import RULES, glob, resolve

TEXT = r'(?:"(?:[^"\\]|\\.)*"\s*)+'
ROW = re.compile(rf"\{{k(\w+), Test::k(\w+), (?:{TEXT}|\w+),\s*({TEXT})(?:,\s*({TEXT}))?\}}")
VERSIONS = {"Only1": "1", "From2": "2", "All": "12"}


@dataclass
class Row:
    versions: str
    test: str
    patterns: list[str]
    words: list[str]


@functools.cache
def rows() -> list[Row]:
    def split(literals: str) -> list[str]:
        return str(ast.literal_eval(f"('' {literals})")).split()

    source = (RULES / "persistence_list.h").read_text()
    found = [
        Row(VERSIONS[lists], re.sub(r"\B([A-Z])", r"_\1", test).lower(), split(text), split(words))
        for lists, test, text, words in ROW.findall(source)
    ]
    assert len(found) == source.count(", Test::k"), "a row of the list was not understood"
    return found


@functools.cache
def patterns(version: str, test: str) -> list[str]:
    chosen = (row for row in rows() if version in row.versions and row.test == test)
    return [pattern for row in chosen for pattern in row.patterns]


def clean(path: str) -> str:
    """As the list reads a path: from `/`, resolved, and in lower case."""
    return resolve(f"/{path}").lower()


def folders(path: str) -> list[tuple[str, list[str]]]:
    """Each folder above a clean path, with the segments that follow it."""
    parts = path.split("/")[1:]
    return [("/" + "/".join(parts[:at]), parts[at:]) for at in range(len(parts))]


def fits(names: list[str], pattern: str, is_link: bool = False) -> bool:
    parts = pattern.split("/")
    whole = len(names) == len(parts) or (len(names) > len(parts) and parts[-1] == "**")
    stands_in = is_link and len(names) < len(parts) and (len(names) > 1 or parts[0][0] == ".")
    return (whole or stands_in) and all(map(glob, names, parts))


@functools.cache
def begun(version: str, test: str, name: str) -> list[str]:
    return [pattern for pattern in patterns(version, test) if glob(name, pattern.split("/")[0])]


def starts_in(version: str, test: str, path: str, kind: str) -> list[str]:
    """The folders in which a pattern starts that matches the path of a `link` or a `file`."""
    return [
        folder
        for folder, names in folders(path)
        if any(fits(names, pattern, kind == "link") for pattern in begun(version, test, names[0]))
    ]


def folders_of(version: str, test: str, path: str) -> list[str]:
    """The folders above the path that match a pattern."""
    return [folder for folder, _ in folders(path) if starts_in(version, test, folder, "file")]


def is_word_for(key: str, path: str) -> bool:
    return any(
        unquote(key) in row.words and fits(names, pattern)
        for row in rows()
        for pattern in row.patterns
        for _, names in folders(path)
    )


def listed(version: str, test: str, name: str) -> bool:
    return any(glob(name.lower(), pattern) for pattern in patterns(version, test))


def work_tree(path: str, work_path: str) -> str:
    """The highest folder from which the path is no longer than `work_path`, or else the path."""
    most = len(unquote_to_bytes(work_path))
    near = (at for at, names in folders(path) if len(unquote_to_bytes("/".join(names))) <= most)
    return next(near, path)


def git_paths(path: str) -> list[str]:
    """What follows each segment that ends in `.git`."""
    return ["/".join(names) for folder, names in folders(path) if folder.endswith(".git")]


def last_git_path(path: str) -> list[str]:
    return git_paths(path)[-1:]


def own_names(git_path: str) -> list[str]:
    """The `git_path`, and each end of it that lies below `modules` or `worktrees`."""
    parts = git_path.lower().split("/")
    nested = range(1, len(parts)) if parts[0] in ("modules", "worktrees") else ()
    return ["/".join(parts[at:]) for at in (0, *nested)]


def is_hook(name: str) -> bool:
    return name.startswith("hooks/") and listed("1", "hook", name.removeprefix("hooks/"))


def is_git_part(git_path: str) -> bool:
    return listed("2", "git_part", git_path.partition("/")[0])

"""Hashes the source of a function: its file, and the files of its project that this imports.

Nothing is imported or run to find them, so the result does not depend on what has run so far.
"""

import ast
import functools
import hashlib
import importlib.util
import linecache
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType

# A function from a huge library must not hold up the eval for long.
_MOST_FILES = 500
_STANDARD = Path(sysconfig.get_path("stdlib"))


def sha256(parts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()


@functools.cache
def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


@functools.cache
def is_standard(file: str) -> bool:
    inside = _STANDARD in Path(file).parents and not is_installed(file)
    return inside or file.startswith("<frozen ")


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def place(code: CodeType) -> str | None:
    """Which function of its file this is. None if the file is gone, or now says something else."""
    alike = _compiled(code.co_filename).get((code.co_name, code.co_firstlineno), [])
    return f"{code.co_firstlineno}.{alike.index(code)}" if code in alike else None


def of_bytecode(value: object) -> str:
    """For code with no source. It differs between versions of Python."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return sha256([value.co_code.hex(), ascii(names), of_bytecode(value.co_consts)])
    if isinstance(value, tuple):
        return sha256(map(of_bytecode, value))
    return sha256(sorted(map(of_bytecode, value))) if isinstance(value, frozenset) else ascii(value)


@functools.cache
def of_file(file: str) -> str:
    return sha256([_text(file)])


@functools.cache
def of_project(file: str, package: str) -> str:
    return sha256(map(of_file, project(file, package)))


@functools.cache
def project(file: str, package: str) -> list[str]:
    """`package` is the one that the file is in, or empty."""
    found = [(file, package)]
    for importer in found:
        if len(found) < _MOST_FILES:
            found += [one for one in _imported(*importer) if one not in found]
    return [name for name, _ in found]


def forget() -> None:
    """Files can be edited, and modules loaded again, between two runs in one process."""
    linecache.checkcache()
    for cached in (of_file, of_project, project, _text, _compiled, _imported, _find):
        cached.cache_clear()


@functools.cache
def _text(file: str) -> str:
    # It also knows a notebook's cells, and gives the same text for any encoding and line ending.
    return "".join(linecache.getlines(file))


def _parse(file: str, flags: int) -> object:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compile(_text(file), file, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None


@functools.cache
def _compiled(file: str) -> dict[tuple[str, int], list[CodeType]]:
    module = _parse(file, 0)
    functions: dict[tuple[str, int], list[CodeType]] = {}
    for code in nested(module) if isinstance(module, CodeType) else ():
        functions.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return functions


def _import_names(file: str, package: str) -> Iterator[str]:
    tree = _parse(file, ast.PyCF_ONLY_AST)
    for node in ast.walk(tree) if isinstance(tree, ast.AST) else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            try:
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
            except ImportError:
                continue
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


@functools.cache
def _imported(file: str, package: str) -> list[tuple[str, str]]:
    """The files that it imports from its own package, or from code that is not installed."""
    above = Path(file).absolute().parents
    root = str(above[min(len(package.split(".")) if package else 0, len(above) - 1)])
    files = []
    named = [name.split(".") for name in (package, *_import_names(file, package)) if name]
    # Importing a module runs each package above it.
    for name in sorted({".".join(one[: end + 1]) for one in named for end in range(len(one))}):
        top = name.partition(".")[0]
        origin, folders = (None, []) if top in ("inspect_ai", "evpack") else _find(name, root)
        if not origin or not origin.endswith(".py") or is_standard(origin):
            continue
        if top == package.partition(".")[0] or not is_installed(origin):
            files.append((origin, name if folders else name.rpartition(".")[0]))
    return list(dict.fromkeys(files))


@functools.cache
def _find(name: str, root: str) -> tuple[str | None, list[str]]:
    """A module's file, and its folders if it is a package."""
    parent, _, last = name.rpartition(".")
    try:
        spec = PathFinder.find_spec(last, _find(parent, root)[1] if parent else [root])
        if not parent and not (spec and spec.origin):
            spec = importlib.util.find_spec(name) or spec
    except (ImportError, ValueError):
        return None, []
    return (spec.origin, list(spec.submodule_search_locations or ())) if spec else (None, [])

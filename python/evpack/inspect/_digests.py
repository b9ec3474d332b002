"""The digest of a tool's code, which a policy can pin.

It follows the functions that the tool holds or names. It passes through data to find them, but no
value enters it, so it is the same for each sample and holds no secret.
"""

import contextlib
import functools
import sys
import weakref
from collections import deque
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from evpack.inspect import _sources as sources

_PLAIN = {str, bytes, int, float, bool, type(None)}
_HARNESS = ("inspect_ai", "evpack")

_known: dict[int, str] = {}


def digest(code: object) -> str:
    """Of the object as it was when first asked about."""
    if found := _known.get(id(code)):
        return found
    found = combine(*sorted(_Walk(code).parts))
    with contextlib.suppress(TypeError):  # It takes no weak reference.
        weakref.finalize(code, _known.pop, id(code), None)
        _known[id(code)] = found
    return found


def forget() -> None:
    _known.clear()
    sources.forget()


def combine(*parts: str) -> str:
    return "sha256:" + sources.sha256(parts)


class _Step(NamedTuple):
    value: Any
    # The variable or attribute that has it, so that `retry(a, b)` is not `retry(b, a)`.
    slot: str
    # The tool has it in hand. Otherwise it is a global, which may be a cache or a library.
    held: bool
    # The top package of the code that led here.
    home: str


def _top(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


@functools.cache
def _global_names(code: CodeType) -> frozenset[str]:
    return frozenset(name for one in sources.nested(code) for name in one.co_names)


def _attributes(value: object) -> Iterator[tuple[str, object]]:
    """Runs none of the object's code, as `getattr` might."""
    with contextlib.suppress(AttributeError, TypeError):
        yield from list(object.__getattribute__(value, "__dict__").items())
    for owner in type(value).__mro__:
        for name, slot in vars(owner).items() if "__slots__" in vars(owner) else ():
            if isinstance(slot, MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    yield name, slot.__get__(value)


def _undecorated(member: Any) -> Any:
    if type(member) in (staticmethod, classmethod):
        return member.__func__
    return member.fget if type(member) is property else member


def _origin(module: str | None, file: str | None, home: str) -> str:
    if _top(module) in _HARNESS:
        return "harness"
    if file is None or sources.is_standard(file):
        return "standard"
    return "library" if sources.is_installed(file) and _top(module) != home else "own"


def _class_origin(kind: type, home: str) -> str:
    # Inspect does not list a task's file as a module, and a notebook has no file.
    module = sys.modules.get(kind.__module__) if kind.__module__ != "__main__" else None
    return _origin(kind.__module__, getattr(module, "__file__", None) if module else "", home)


class _Walk:
    def __init__(self, root: object) -> None:
        self.parts: set[str] = set()
        self._steps = [_Step(root, "", True, "")]
        # Keeps each value alive, so that its id stays its own.
        self._seen: dict[tuple[int, bool, str, str], object] = {}
        self._files: set[str] = set()
        # The classes of objects in globals. A cache gains such objects as the eval runs, so only
        # those count whose code is in no file that is covered anyway.
        self._classes: list[_Step] = []
        while self._steps:
            self._visit(self._steps.pop())
            if not self._steps:
                self._steps, self._classes = list(filter(self._is_elsewhere, self._classes)), []

    def _is_elsewhere(self, step: _Step) -> bool:
        return any(
            type(member) is FunctionType and member.__code__.co_filename not in self._files
            for owner in self._owners(step)
            for _, member in self._members(owner, step.home)
        )

    def _add(self, step: _Step, *what: str) -> None:
        self.parts.add(" ".join([step.slot, *what]))

    def _is_new(self, step: _Step, slot: str = "") -> bool:
        key = id(step.value), step.held, step.home, slot
        new = key not in self._seen
        self._seen[key] = step.value
        return new

    def _follow(self, step: _Step, value: object, slot: str) -> None:
        if type(value) not in _PLAIN:
            self._steps.append(_Step(value, slot, step.held, step.home))

    def _visit(self, step: _Step) -> None:
        value, kind = step.value, type(step.value)
        if kind is FunctionType:
            self._function(step)
        elif issubclass(kind, type):
            self._class(step)
        elif issubclass(kind, ModuleType):
            self._module(step)
        elif kind is MethodType:
            self._follow(step, value.__func__, step.slot)
            self._follow(step, value.__self__, "self")
        elif kind is BuiltinFunctionType:
            if step.held:
                self._add(step, _top(value.__module__).lstrip("_"), value.__qualname__)
        # What it contains takes its slot, so with one visit the order of the walk would matter.
        elif self._is_new(step, step.slot):
            self._contents(step)
            self._instance(step)

    def _function(self, step: _Step) -> None:
        function: FunctionType = step.value
        code, names = function.__code__, function.__globals__
        module = names.get("__name__")
        origin = _origin(module, code.co_filename, step.home)
        covered = origin == "own" or (origin == "library" and step.held)
        if covered or (origin == "harness" and step.held):
            if not (place := sources.place(code)):
                self._add(step, sources.of_bytecode(code))
            elif covered:
                package = names.get("__package__") if module in sys.modules else ""
                self._add(step, place, sources.of_project(code.co_filename, package or ""))
                self._files.update(sources.project(code.co_filename, package or ""))
            else:
                self._add(step, place, sources.of_file(code.co_filename))
        elif step.held:
            self._add(step, _top(module), code.co_name)
        if not self._is_new(step):
            return
        if covered:
            step = step._replace(home=_top(module))
            self._globals(step._replace(held=False), names, _global_names(code))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It has no value yet.
                self._follow(step, cell.cell_contents, name)
        self._follow(step, function.__defaults__, "defaults")
        self._follow(step, function.__kwdefaults__, "defaults")
        # The rest of its attributes are Inspect's notes on it, or state.
        for name, value in list(vars(function).items()):
            if callable(value) and not name.startswith("_"):
                self._follow(step, value, name)

    def _globals(self, step: _Step, names: dict[str, Any], used: frozenset[str]) -> None:
        """Those that a function uses, of its own module and of the project's that it names."""
        spaces = [names]
        for space in spaces:
            for name in sorted(used & space.keys()):
                self._follow(step, value := space[name], name)
                inner = vars(value) if type(value) is ModuleType else {}
                own = _origin(inner.get("__name__"), inner.get("__file__"), step.home) == "own"
                # A package gains its modules as they are imported.
                if own and space is names and inner is not names:
                    spaces.append(inner)

    def _module(self, step: _Step) -> None:
        if not step.held:
            return
        name, file = step.value.__name__, vars(step.value).get("__file__")
        if file and file.endswith(".py") and _origin(name, file, step.home) == "own":
            self._add(step, sources.of_project(file, step.value.__package__ or ""))
        else:
            self._add(step, name)

    def _class(self, step: _Step) -> None:
        kind: type = step.value
        if _class_origin(kind, step.home) != "own":
            if step.held:
                self._add(step, _top(kind.__module__).lstrip("_"), kind.__qualname__)
            return
        owners = self._owners(step)
        members = [member for one in owners for member in self._members(one, step.home)]
        # A class with no code of its own is data.
        if members:
            self._add(step, kind.__qualname__)
        if self._is_new(step):
            for name, member in members:
                self._follow(step, member, name)
            # A class can be a registry too.
            for name, table in (item for one in owners for item in list(vars(one).items())):
                if type(table) in (dict, list) and not name.endswith("_"):
                    self._follow(step._replace(held=False), table, name)

    @staticmethod
    def _owners(step: _Step) -> list[type]:
        return [one for one in step.value.__mro__ if _class_origin(one, step.home) == "own"]

    @staticmethod
    def _members(kind: type, home: str) -> Iterator[tuple[str, object]]:
        """Less what Python and libraries put in a class, which differs between their versions."""
        for name, declared in list(vars(kind).items()):
            member = _undecorated(declared)
            if type(member) is not FunctionType:
                if not name.startswith("_") and type(member) is not kind and callable(member):
                    yield name, member
                continue
            code = member.__code__
            if name.startswith("_") and name != "__call__":
                origin = _origin(member.__globals__.get("__name__"), code.co_filename, home)
                generated = name.startswith("__") and not sources.place(code)
                if origin != "own" or generated or name.startswith("__annotate"):
                    continue
            yield name, member

    def _contents(self, step: _Step) -> None:
        value, kind = step.value, type(step.value)
        if issubclass(kind, functools.partial):
            self._follow(step, value.func, step.slot)
            self._follow(step, value.args, "arguments")
            for name, item in value.keywords.items():
                self._follow(step, item, name)
        elif issubclass(kind, dict):
            for item in list(dict.values(value)):
                self._follow(step, item, step.slot)
        elif kind in (set, frozenset, deque):
            for item in list(value):
                self._follow(step, item, step.slot)
        elif issubclass(kind, list | tuple):
            for index, item in enumerate(list(value)):
                self._follow(step, item, f"{step.slot}.{index}" if callable(item) else step.slot)

    def _instance(self, step: _Step) -> None:
        value, kind = step.value, type(step.value)
        acts = callable(value) or kind.__name__ == "ToolDef"
        origin = _class_origin(kind, step.home)
        if not (step.held or acts or origin == "own" or kind is SimpleNamespace):
            return
        if origin == "library" and acts and step.held:
            origin, step = "own", step._replace(home=_top(kind.__module__))
        if not (step.held or acts):
            self._classes.append(step._replace(value=kind))
        elif origin in ("own", "library"):
            self._follow(step, kind, step.slot)
        # Of a library's object, such as a client or a model, only the functions that it was given.
        is_open = origin == "own" or acts or kind is SimpleNamespace
        for name, item in _attributes(value):
            inspects_note = name.startswith("__") and name != "__wrapped__"
            if not inspects_note and (is_open or callable(item)):
                self._follow(step, item, name)

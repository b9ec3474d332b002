"""Wraps a function of a harness's, once it is known to be as expected."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from evpack._process import Error

Original = Callable[..., Any]


class Seam(NamedTuple):
    """Calls of `owner.name` become `wrapper(original, arguments)`, with all arguments by name."""

    owner: Any
    name: str
    # None for a function that is only called.
    wrapper: Original | None
    # Those that are relied on.
    parameters: tuple[str, ...] = ()


def wrap_all(seams: Sequence[Seam]) -> None:
    """Raises Error, having changed nothing, if the harness is not built as expected."""
    for owner, name, _, parameters in seams:
        found = getattr(owner, name, None)
        if not found or not set(parameters) <= inspect.signature(found).parameters.keys():
            raise Error(f"its {owner.__name__}.{name} is not as expected")
    for owner, name, wrapper, _ in seams:
        if wrapper:
            _wrap(owner, name, wrapper)


def replace(owner: Any, name: str, wrapper: Original) -> None:
    """As a `Seam`, for functions that are called too often for one, or have no signature."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _wrap(owner: Any, name: str, wrapper: Original) -> None:
    found = vars(owner)[name]
    original = found.__func__ if isinstance(found, classmethod) else found
    signature = inspect.signature(original)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, signature.bind(*args, **kwargs).arguments)

    setattr(owner, name, classmethod(wrapped) if isinstance(found, classmethod) else wrapped)

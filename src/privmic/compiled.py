"""Hot loops, compiled by Numba. They release the interpreter lock, and run on threads made for the call."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Division gives what NumPy's does, with no check. No loop is passed to C as a callback.
_LEAN: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _OptionalCache:
    """A loop is first called after budget is spent, so a damaged or full cache may cost only time."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self.cache_path = cache.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own way in first sets up its whole compiler, which takes longer than most calls' work.
            rtsys.initialize(context)
            return self._cache._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self._cache.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):
            self._cache.save_overload(*entry)


def compiled(**settings: Any) -> Callable[[Function], Function]:
    """As `numba.njit`, cached on disk wherever that works."""

    def decorate(function: Function) -> Function:
        dispatcher = njit(**_LEAN, **settings)(function)
        with suppress(RuntimeError):  # no folder can be written, as in a read-only container
            dispatcher.enable_caching()
            dispatcher._cache = _OptionalCache(dispatcher._cache)
        return cast(Function, dispatcher)

    return decorate

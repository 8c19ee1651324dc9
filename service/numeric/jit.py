"""The Numba decorator that every kernel uses."""

from collections.abc import Callable
from typing import Any, cast

import numba


def jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. The kernel releases the GIL and assumes finite numbers."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))

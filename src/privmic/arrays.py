"""The kinds of NumPy array that are passed around, and a product along every axis."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint16]
Hashes = NDArray[np.uint64]
Index = NDArray[np.unsignedinteger[Any]]


Table = TypeVar("Table", Integers, Floats)


def contracted(table: Table, matrices: Iterable[NDArray[Any]]) -> Table:
    """The table with each of its axes multiplied by a matrix, flattened."""
    for matrix in matrices:
        table = np.dot(table.reshape(len(matrix), -1).T, matrix)
    return table.ravel()

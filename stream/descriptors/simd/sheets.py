"""Provides the operations on 2-D arrays through which other modules use SIMD.

A *sheet* is a float32 array with one row for each bin, band or time series, and one column (a
*lane*) for each frame of a half-second step. A row of 48 lanes is loaded, computed and stored as
one value. Lanes past the step's last frame are computed too, but their values mean nothing.
"""

from typing import Any

import numpy as np

from ...audio import Floats, Integers
from ...common.jit import kernel
from .lanes import LANES, load_row, store
from .lanes import ROW as ROW
from .lanes import sum_first as sum_first

_ZEROS = np.zeros(ROW, np.float32)


@kernel
def new_sheet(rows: int, width: int) -> Floats:
    """Return an uninitialised 2-D array, aligned so that no SIMD vector crosses a cache line."""
    memory = np.empty(rows * width + LANES, np.float32)
    start = -(memory.ctypes.data // 4) % LANES
    return memory[start : start + rows * width].reshape(rows, width)


@kernel
def zeros() -> Any:
    """Return a SIMD value of 48 zeros."""
    return load_row(_ZEROS, 0)


@kernel
def row(sheet: Floats, index: int) -> Any:
    """Return row `index` of an array with 48 columns, as one SIMD value."""
    return load_row(sheet, index * ROW)


@kernel
def row_from(sheet: Floats, index: int, frame: int) -> Any:
    """Return 48 floats of row `index` as one SIMD value, starting at column `frame`.

    Floats past the end of that row are read from the start of the next row.
    """
    return load_row(sheet, index * sheet.shape[1] + frame)


@kernel
def put_row(sheet: Floats, index: int, lanes: Any) -> None:
    """Store a SIMD value as row `index` of an array with 48 columns."""
    store(sheet, index * ROW, lanes)


@kernel
def sum_rows(sheet: Floats, low: int, high: int) -> Any:
    """Return the sum of the rows from `low` up to but not including `high`."""
    total = zeros()
    for index in range(low, high):
        total = total + row(sheet, index)
    return total


@kernel
def apply_filters(filters: Floats, spans: Integers, source: Floats, target: Floats) -> None:
    """Set `target` to `filters @ source`, skipping the zeros outside each filter's span."""
    for index in range(len(filters)):
        total = zeros()
        for n in range(spans[index, 0], spans[index, 1]):
            total = total + row(source, n) * filters[index, np.uint64(n)]
        put_row(target, index, total)


@kernel
def squared_distances(point: Floats, columns: Floats) -> Floats:
    """Return the squared Euclidean distance from a point to each column of a matrix."""
    count = columns.shape[1]
    squared = np.empty(count, np.float32)
    if count < ROW:
        for i in range(count):
            squared[i] = 0
            for axis in range(len(point)):
                squared[i] += (columns[axis, i] - point[axis]) ** 2
        return squared
    for start in range(0, count, ROW):
        at, total = min(start, count - ROW), zeros()
        for axis in range(len(point)):
            apart = load_row(columns, axis * count + at) - point[axis]
            total = total + apart * apart
        store(squared, at, total)
    return squared

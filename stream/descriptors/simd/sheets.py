"""A *sheet* has a row for each bin or band, with a lane for each frame of a step.

The spare lanes are computed along with the rest, and mean nothing.

Distances to many points at once.
"""

import math
from typing import Any

import numpy as np

from ...audio import Floats, Integers
from ...common.jit import kernel
from .lanes import LANES, load_row, store
from .lanes import ROW as ROW
from .lanes import sum_first as sum_first

_ZEROS = np.zeros(ROW, np.float32)
_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)


@kernel
def new_sheet(rows: int, width: int) -> Floats:
    """Not cleared. No vector straddles two cache lines."""
    memory = np.empty(rows * width + LANES, np.float32)
    start = -(memory.ctypes.data // 4) % LANES
    return memory[start : start + rows * width].reshape(rows, width)


@kernel
def zeros() -> Any:
    return load_row(_ZEROS, 0)


@kernel
def row(sheet: Floats, index: int) -> Any:
    return load_row(sheet, index * ROW)


@kernel
def row_from(sheet: Floats, index: int, frame: int) -> Any:
    """A row's lanes from that frame on. Past the row's end, they run on into the next."""
    return load_row(sheet, index * sheet.shape[1] + frame)


@kernel
def put(sheet: Floats, index: int, lanes: Any) -> None:
    store(sheet, index * ROW, lanes)


@kernel
def sum_rows(sheet: Floats, low: int, high: int) -> Any:
    total = zeros()
    for index in range(low, high):
        total = total + row(sheet, index)
    return total


@kernel
def weigh(filters: Floats, spans: Integers, source: Floats, target: Floats) -> None:
    """target = filters @ source, where each filter is zero outside its span."""
    for index in range(len(filters)):
        total = zeros()
        for n in range(spans[index, 0], spans[index, 1]):
            total = total + row(source, n) * filters[index, np.uint64(n)]
        put(target, index, total)


@kernel
def take_roots(sheet: Floats) -> None:
    values = sheet.reshape(-1)
    for i in range(len(values)):
        values[i] = np.sqrt(values[i])


@kernel
def take_logs(sheet: Floats) -> None:
    """Of positive values, to float32's precision, in a form that vectorises as `log` does not."""
    values = sheet.reshape(-1)
    for i in range(len(values)):
        bits = np.float32(values[i]).view(np.int32)
        exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
        near_one = np.int32(bits - (exponent << 23)).view(np.float32)
        s = (near_one - np.float32(1)) / (near_one + np.float32(1))
        series = np.float32(0)
        for k in (7, 5, 3, 1):  # log x = 2 artanh s
            series = series * s * s + np.float32(2 / k)
        values[i] = series * s + np.float32(np.int32(exponent)) * np.float32(math.log(2))


@kernel
def squared_distances(point: Floats, columns: Floats) -> Floats:
    """From a point to each column."""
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

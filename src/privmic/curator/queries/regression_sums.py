"""Adding up people's vectors, each on an integer lattice and clipped in integer arithmetic.

A row is rounded by itself, so a person's vector is the same integers whatever the order of rows and whoever
else is there. No loop here may use `fastmath`, which lets the compiler reorder sums.
"""

import math

import numpy as np

from privmic.arrays import Floats, Integers
from privmic.compiled import compiled

BOUND = 2**20  # the ticks in a vector of length 1
_MAX_TICKS = 2.0**30  # of a row's entry, so 2³⁰ rows of a few layers cannot wrap around
_SQUARABLE = 2**24  # the squares of 2¹⁴ such entries fit in 64 bits
_ROOT_2 = math.sqrt(2)


@compiled()
def clipped_sum(
    vectors: Floats,
    rows: Integers,
    ends: Integers,
    limits: Integers,
    whitening: Floats,
    yielding: Floats,
    square_rows: bool,
    square_people: bool,
    censors: bool,
    pure: bool,
) -> tuple[Integers, Floats, Integers]:
    """The sum over people, each one's length before clipping, and the room that each leaves within BOUND.

    A person is clipped to their own of the `limits`: in the L1 norm if `pure`, else in L2. `vectors` is [layer, row,
    entry]. Each person's `rows` stand together and stop at one of the `ends`. A square is the upper triangle of an
    outer product, with the entries off its diagonal times √2 to keep its length. If it `censors`, a row whose first
    layer alone is past the limit loses its others.
    """
    size = len(whitening)
    cells = size * (size + 1) // 2
    total = np.zeros(cells if square_rows or square_people else size, dtype=np.int64)
    lengths, rooms, vector = np.empty(len(ends)), np.empty(len(ends), dtype=np.int64), np.empty(size)
    plain, square = np.empty(size, dtype=np.int64), np.empty(cells, dtype=np.int64)
    own = square if square_rows or square_people else plain
    for person in range(len(ends)):
        plain.fill(0)
        own.fill(0)
        limit = limits[person]
        for place in range(ends[person - 1] if person else 0, ends[person]):
            for layer in range(len(vectors)):
                for entry in range(size):
                    value = 0.0
                    for other in range(size):
                        value += whitening[entry, other] * vectors[layer, rows[place], other]
                    vector[entry] = value
                if square_rows:
                    _add_square(vector, square)
                    continue
                for entry in range(size):
                    plain[entry] += _ticks(vector[entry])
                if censors and _length(vector, pure) * BOUND > limit:
                    break
        if square_people:
            for entry in range(size):
                vector[entry] = plain[entry] / BOUND
            _add_square(vector, square)
        length = _length(own, pure)
        if length > limit and len(yielding):
            _draw_in(own, limit, yielding, pure)
        _clip(own, limit, pure)
        lengths[person], rooms[person] = length / BOUND, _room(own, pure)
        for entry in range(len(own)):
            total[entry] += own[entry]
    return total, lengths, rooms


@compiled(inline="always")
def _ticks(value: float) -> int:
    return 0 if math.isnan(value) else int(np.rint(min(max(value * BOUND, -_MAX_TICKS), _MAX_TICKS)))


@compiled(inline="always")
def _add_square(vector: Floats, square: Integers) -> None:
    cell = 0
    for first in range(len(vector)):
        for second in range(first, len(vector)):
            square[cell] += _ticks(vector[first] * vector[second] * (1.0 if first == second else _ROOT_2))
            cell += 1


@compiled()
def _draw_in(ticks: Integers, limit: int, yielding: Floats, pure: bool) -> None:
    """To about the limit, by dividing each entry by 1 + λ times its `yielding`. The guarantee does not rest on it."""
    low, high = 1e-3, 1e9
    for _ in range(16):
        middle, length = math.sqrt(low * high), 0.0
        for entry in range(len(ticks)):
            part = abs(ticks[entry]) / (1 + middle * yielding[entry]) / limit
            length += part if pure else part * part
        low, high = (middle, high) if length > 1 else (low, middle)
    for entry in range(len(ticks)):
        ticks[entry] = int(ticks[entry] / (1 + low * yielding[entry]))


@compiled(inline="always")
def _length(vector: Floats | Integers, pure: bool) -> float:
    total = 0.0
    for entry in vector:
        total += abs(float(entry)) if pure else float(entry) ** 2
    return total if pure else math.sqrt(total)


@compiled(inline="always")
def _room(ticks: Integers, pure: bool) -> int:
    """How long more entries may be, if with these they are to stay within BOUND."""
    left = BOUND if pure else BOUND**2
    for tick in ticks:
        left -= abs(tick) if pure else tick * tick
    if pure:
        return left
    root = int(math.sqrt(left))
    while root * root > left:
        root -= 1
    return root


@compiled(inline="always")
def _clip(ticks: Integers, limit: int, pure: bool) -> None:
    """Shorten in place to at most `limit`, which is at most BOUND, rounding every entry towards 0."""
    largest, shift, length = 0, 0, 0
    for tick in ticks:
        largest = max(largest, abs(tick))
    while largest >> shift > _SQUARABLE:
        shift += 1
    for tick in ticks:
        length += abs(tick) >> shift if pure else (abs(tick) >> shift) ** 2
    if not pure:
        squares, length = length, int(math.sqrt(length))
        while length * length < squares:
            length += 1
    if length > limit:  # as it always is after a shift
        for entry in range(len(ticks)):
            ticks[entry] = np.sign(ticks[entry]) * ((abs(ticks[entry]) >> shift) * limit // length)

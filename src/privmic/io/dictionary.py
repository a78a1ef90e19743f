"""From batches of rows to each column's distinct values and an index of 1, 2 or 4 bytes a row.

Floats that seldom repeat gain nothing by that, so each row keeps a value of its own.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from privmic.arrays import Hashes, Index, Integers
from privmic.errors import InputError
from privmic.io.conventions.spellings import USUAL_MISSING
from privmic.schema.cells import Cells, detached, index_dtype
from privmic.schema.literals.values import as_floats, plain_values
from privmic.schema.names import quoted

Rows = NDArray[np.uint32]
Piece = Cells | pl.Series  # a batch of one column: encoded, or as floats

_ROWS_AT_ONCE = 1 << 20
_SAMPLE = 1 << 10
_STRIDE = 1 << 15  # temporary arrays of this length stay in the cache
_WHOLE = (pl.Boolean, pl.Date, pl.Int8, pl.Int16, pl.Int32, pl.Int64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def encode_batches(batches: Iterable[pl.DataFrame], numeric: Collection[str] = ()) -> dict[str, Cells]:
    """The columns of some frames with the same names. Text may become floats in those that are `numeric`."""
    pieces: dict[str, list[Piece]] = {}
    pending: dict[str, Future[Piece]] = {}

    def collect() -> None:
        for name, future in pending.items():
            piece = future.result()
            # Copied because memory that a pool's thread allocated is not used again once it is freed.
            kept = Cells(piece.values, piece.index.copy()) if isinstance(piece, Cells) else piece
            pieces.setdefault(name, []).append(kept)

    def stays_floats(series: pl.Series) -> bool:
        if series.name in pieces:
            return isinstance(pieces[series.name][-1], pl.Series)
        return series.name in numeric and _seldom_repeats(series)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        # The next batch is read while this one is encoded, but no further, so memory stays bounded.
        for batch in batches:
            collect()
            pending = {each.name: pool.submit(_piece, each, stays_floats(each)) for each in batch}
        collect()
    names = list(pieces)
    # The column of most values needs the most room to be joined, so it goes while there is the most.
    order = sorted(names, key=lambda name: -len(getattr(pieces[name][0], "values", ())))
    each_row = cache(lambda height: np.arange(height, dtype=index_dtype(height)))  # one index for all
    columns = {name: _whole(pieces.pop(name), each_row) for name in order}
    return {name: columns[name] for name in names}


def _seldom_repeats(series: pl.Series) -> bool:
    """A guess, on which only speed depends."""
    if len(series) < _SAMPLE or not (series.dtype == pl.String or series.dtype.is_float()):
        return False
    sample = series.alias("").gather_every(len(series) // _SAMPLE).drop_nulls()
    return 2 * len(sample) > _SAMPLE and len(sample) - sample.n_unique() < 4


def _piece(series: pl.Series, stays_floats: bool) -> Piece:
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f"Column {quoted(series.name)} holds {series.dtype.base_type()} values, which are not single "
            "numbers, dates or texts: convert it, or leave it out with --drop."
        )
    series = series.alias("").rechunk()  # Polars reads a name such as ^a$ as a pattern
    if stays_floats and series.dtype == pl.String:
        series = as_floats(series, USUAL_MISSING)
    if stays_floats and series.dtype.is_float():
        return plain_values(series)
    cells = encode(series.cast(pl.String) if series.dtype == pl.Null else series)
    return Cells(detached(cells.values), cells.index)


def _whole(pieces: Sequence[Piece], each_row: Callable[[int], Index]) -> Cells:
    floats = [piece for piece in pieces if isinstance(piece, pl.Series)]
    if len(floats) < len(pieces):
        return joined([piece if isinstance(piece, Cells) else encode(piece) for piece in pieces])
    values = pl.concat(floats, rechunk=True)
    return Cells(values, each_row(len(values)))


def encode(series: pl.Series) -> Cells:
    examples = _examples(series)
    chosen = np.flatnonzero(examples == np.arange(len(series), dtype=np.uint32)).astype(np.uint32)
    places = np.empty(len(series), index_dtype(len(chosen)))
    places[chosen] = np.arange(len(chosen), dtype=places.dtype)
    index = places[examples]
    del examples, places
    return Cells(plain_values(series.gather(chosen)), index)


def recoded(cells: Cells, values: pl.Series) -> Cells:
    """The same rows with each value replaced, and those that became equal merged."""
    if values is cells.values or values.equals(cells.values):
        return cells
    merged = encode(values)
    return Cells(merged.values, merged.index[cells.index])


def _examples(series: pl.Series, seed: int = 1) -> Rows:
    """For each row, the one row that stands for all those with its value."""
    if (places := _places_in_short_range(series)) is not None:
        table = np.empty(places.max() + 1, np.uint32)
        table[places] = np.arange(len(places), dtype=np.uint32)
        return table.take(places)
    by_hash = _examples_by_table if len(series) <= _ROWS_AT_ONCE else _examples_by_sorting
    examples = by_hash(series.hash(seed).to_numpy())
    # Two values that share a hash could be two people, so equality is checked and not assumed.
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(series) + 1, _ROWS_AT_ONCE)]
    differs = pl.concat([series.gather(examples[rows]).ne_missing(series[rows]) for rows in parts])
    if differs.any():
        wrong = np.flatnonzero(differs.to_numpy())
        examples[wrong] = wrong[_examples(series.gather(wrong), seed + 1)]
    return examples


def _places_in_short_range(series: pl.Series) -> Integers | None:
    """Whole numbers that lie close together need no hash."""
    if series.dtype not in _WHOLE or series.has_nulls() or series.is_empty():
        return None
    numbers = series.to_physical().to_numpy().astype(np.int64, copy=False)
    low = int(numbers.min())
    return numbers - low if int(numbers.max()) - low < len(numbers) else None


def _examples_by_sorting(hashes: Hashes) -> Rows:
    """For a table too large for the cache. A hash gives up some bits to its row's number, so more of them clash."""
    bits = np.uint64(len(hashes).bit_length())
    keys = hashes << bits
    del hashes
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    rows = keys.astype(np.uint32) & np.uint32((1 << int(bits)) - 1)
    keys >>= bits
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    del keys
    examples = np.empty(len(rows), np.uint32)
    examples[rows] = np.repeat(rows[starts], np.diff(starts, append=len(rows)))
    return examples


def _examples_by_table(hashes: Hashes) -> Rows:
    """A hash table filled by whole arrays: one row wins each slot, and the hashes that lose try again."""
    table = np.empty(1 << len(hashes).bit_length(), np.uint32)
    shift = np.uint64(64 - len(hashes).bit_length())
    strides = [slice(start, start + _STRIDE) for start in range(0, len(hashes), _STRIDE)]
    examples = np.arange(len(hashes), dtype=np.uint32)
    lost = np.empty(len(hashes), np.bool_)
    for rows in strides:
        table[(hashes[rows] * _MIXER >> shift).view(np.int64)] = examples[rows]
    for rows in strides:
        examples[rows] = table.take((hashes[rows] * _MIXER >> shift).view(np.int64))
        lost[rows] = hashes.take(examples[rows]) != hashes[rows]
    del table
    if (losers := np.flatnonzero(lost)).size:
        examples[losers] = losers[_examples_by_table(hashes[losers] * _MIXER)]
    return examples


def joined(pieces: Sequence[Cells]) -> Cells:
    """One after another. Values of different dtypes become their text, which reads the same."""
    if len(pieces) == 1:
        return pieces[0]
    same_dtype = len({piece.values.dtype for piece in pieces}) == 1
    merged = encode(pl.concat([piece.values if same_dtype else piece.typed() for piece in pieces]).rechunk())
    places = np.split(merged.index, np.cumsum([len(piece.values) for piece in pieces[:-1]]))
    index = np.concatenate([new.take(piece.index) for new, piece in zip(places, pieces, strict=True)])
    return Cells(merged.values, index, pieces[0].verbatim)

"""Statistics and tables for the terminal. The figures and the receipt are private, so this is too."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from privmic.api.receipt import Receipt, receipt_path
from privmic.api.stats import Stats
from privmic.cli.summary import print_balance, print_guarantee
from privmic.cli.terminal import bar, print_table, say
from privmic.schema.coding import MISSING
from privmic.schema.names import quoted

_PREVIEW_ROWS, _PREVIEW_TABLES = 20, 3


def print_stats(result: Stats[Any], ledger: Path | None, output: Path | None) -> None:
    """Only the first rows, if a file has them all."""
    request, table = result.request, result.polars
    keys, most = [each.heading for each in request.by], _PREVIEW_ROWS if output else len(table)
    if plain := {str(each): each.headings for each in request.statistics if not each.row_heading}:
        binned = sum(table[name].count() for name in request.keys[len(keys) :])
        _print_section(table.head(len(table) - binned), keys, plain, most)
    for each in request.statistics:
        if name := each.row_heading:
            rows = table.filter(table[name].is_not_null())
            is_known = rows[each.headings[0]].is_not_null()
            # A curve that is lost in the noise stays so, which is said once.
            rows = rows.filter(is_known | is_known.shift(fill_value=True) | (rows[name] == rows[name][0]))
            _print_section(rows, [*keys, name], {each.headings[0]: each.headings}, most, bars=True)
    _print_closing(result.receipt, ledger, output)


def print_tables(
    tables: Mapping[str, pl.DataFrame], receipt: Receipt, ledger: Path | None, output: Path | None
) -> None:
    """Only the start of the first few, if a file has them all."""
    for table in list(tables.values())[: _PREVIEW_TABLES if output else None]:
        keys, figures = table.columns[:-3], {"count": table.columns[-3:]}
        _print_section(table, keys, figures, _PREVIEW_ROWS // 2 if output else len(table))
    each = "The table adds" if len(tables) == 1 else f"Each of the {len(tables):,} tables adds"
    say(f"{each} up to {table['count'].sum():,}.")
    _print_closing(receipt, ledger, output)


def _print_section(
    table: pl.DataFrame,
    keys: Sequence[str],
    figures: Mapping[str, Sequence[str]],
    most: int,
    *,
    bars: bool = False,
) -> None:
    """`figures` gives the table's columns for each title."""
    shown = table.head(most)
    headers, right = list(keys), []
    columns = [[MISSING if key is None else _text(key) for key in shown[name]] for name in keys]
    for title, headings in figures.items():
        right.append(len(headers))
        headers += [title, ""]
        columns += map(list, zip(*map(_figure, *(shown[name].to_list() for name in headings)), strict=True))
        if bars:
            values = shown[headings[0]].fill_null(0).to_list()
            top = max(*values, 1)
            headers, columns = [*headers, ""], [*columns, [bar(value / top) for value in values]]
    print_table(headers, zip(*columns, strict=True), right)
    if len(table) > most:
        say(f"… and {len(table) - most:,} more rows in the file.")
    say()


def _print_closing(receipt: Receipt, ledger: Path | None, output: Path | None) -> None:
    say(f"In brackets: {receipt['confidence']:.0%} intervals for the noise.")
    dropped = 0 if receipt["dropped_rows_put_back"] else round(receipt["dropped_rows_share"] or 0, 2)
    print_guarantee(receipt | {"dropped_rows_share": dropped})
    for note in (*_notes_on_bounds(receipt), *_notes_on_discovery(receipt)):
        say(note)
    print_balance(ledger)
    if output is not None:
        say(f"Wrote {output}, with the receipt {receipt_path(output)}.", "bold")


def _figure(value: Any, low: Any, high: Any = None) -> tuple[str, str]:
    """Floats show two digits of their interval's width. A mode has a margin in place of an interval."""
    if value is None:
        return "?", "(lost in the noise)"
    if high is None:
        return _text(value), f"(within {low:,} rows of the commonest)"
    ends = value, low, high
    if not isinstance(value, float):
        texts = [f"{end:,}" if isinstance(end, int) else _text(end) for end in ends]
    elif high > low and 1e-9 < max(abs(low), abs(high)) < 1e15:
        decimals = max(1 - math.floor(math.log10(high - low)), 0)
        while decimals and all(round(end, decimals - 1) == end for end in ends):
            decimals -= 1
        texts = [f"{end:z,.{decimals}f}" for end in ends]
    else:
        texts = [f"{end:.12g}" for end in ends]
    return texts[0], f"({texts[1]} to {texts[2]})"


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _notes_on_bounds(receipt: Receipt) -> Iterator[str]:
    dropped, weight = receipt["dropped_rows_share"], receipt["weight"]
    if (within := receipt["max_group_rows"]) < (receipt["unit"]["max_rows"] or 1):
        yield f"At most {within:,} of them in any one group."
    if dropped is None:
        yield "There are too few people for this ε to tell how many rows that leaves out."
    elif dropped >= 0.02 and not receipt["dropped_rows_put_back"]:
        yield "The figures and their intervals are of the rows that were used: see --max-rows."
    if weight:
        yield f"Weighted by {quoted(weight['column'])}, which was bounded at {weight['bound']:,.6g}."
    if share := receipt["put_back_share"]:
        yield f"The bounds left out about {share:.1%} in all, which is put back in counts, sums and their intervals."


def _notes_on_discovery(receipt: Receipt) -> Iterator[str]:
    for name, people in receipt["category_thresholds"].items():
        yield (
            f"Values of {quoted(name)} held by fewer than about {people:,} people are pooled as (other); "
            "a schema that lists them keeps them."
        )
    for name, ends in receipt["discovered_ranges"].items():
        low, high = (end if isinstance(end, str) else f"{end:,.12g}" for end in ends)
        yield f"{quoted(name)} was clamped to a range found privately, {low} to {high}."

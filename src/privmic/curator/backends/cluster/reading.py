"""The reader's steps, each piece taken by a worker and each decision by the client."""

import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from privmic.curator.backends.cluster.connection import Cluster, prompt_tasks, tasks
from privmic.curator.backends.cluster.pieces import (
    FilePiece,
    FramePiece,
    file_pieces,
    frame_pieces,
    rows_a_partition,
)
from privmic.curator.backends.cluster.shuffle import by_person
from privmic.curator.backends.cluster.store import ClusterStore, Held, weight_for
from privmic.curator.backends.partition import Partition
from privmic.errors import InputError, PrivMICError
from privmic.io.flagged_cells import CellReport, added
from privmic.io.formats.frames import is_dask_frame
from privmic.io.formats.source import ReadOptions
from privmic.io.notices import report_misfits
from privmic.io.people import refuse_case_twins, with_one_id
from privmic.io.plan import ReadPlan
from privmic.io.raw_columns import Conventions, RawColumns, settle
from privmic.io.reading import open_planned
from privmic.io.style import Style
from privmic.schema.schema import Schema


@dataclass(frozen=True)
class _Summary:
    height: int
    size: int
    checksum: int
    evidence: CellReport


def read_on_cluster(
    source: Any,
    schema: Schema | None,
    options: ReadOptions,
    drop: Sequence[str],
    ids: Sequence[str],
    scheduler: object,
) -> tuple[ClusterStore, list[str], Style]:
    """Reads Parquet files or a Dask DataFrame. Whatever `read_table` would refuse is refused before this returns."""
    opened, plan = open_planned(source, schema, options, drop, ids)
    max_rows = rows_a_partition(len(plan.columns))
    if is_dask_frame(source):
        pieces = frame_pieces(source, list(plan.source_names.values()))
    else:
        pieces = file_pieces(opened, max_rows)
    cluster = Cluster(scheduler)
    drafts = tasks("draft", partial(_draft, plan=plan), pieces)
    drafts, summaries = cluster.hold_and_fetch(drafts, prompt_tasks("evidence", itemgetter(1), drafts))
    *first_rows, height = accumulate((each.height for each in summaries), initial=0)
    if not height:
        raise InputError(f"{opened.where} has no rows.")
    conventions = settle(added(each.evidence for each in summaries), plan)

    finish = partial(_finish, conventions=conventions, plan=plan)
    finished = tasks("finish", finish, drafts, [each.checksum for each in summaries], first_rows)
    partitions = prompt_tasks("partition", itemgetter(0), finished)
    if ids:
        partitions = by_person(partitions, -(-height // max_rows))
    size = sum(each.size for each in summaries)
    misfits = prompt_tasks("misfits", itemgetter(1), finished)
    checks = prompt_tasks("check ids", lambda each: refuse_case_twins(each.columns, plan), partitions)
    kept = prompt_tasks("hold", partial(Held, weight=weight_for(size, cluster)), partitions)
    held, reports, count = cluster.hold([*misfits, *checks, *kept]), len(misfits), len(kept)
    del drafts, finished, partitions, misfits, checks, kept  # so that each draft is dropped once it is used
    report_misfits(added(cluster.read(held[:reports])), plan)
    cluster.read(held[reports:-count])
    return (
        ClusterStore(cluster, held[-count:], size),
        [name for name in plan.columns if name not in ids[1:]],
        plan.style,
    )


def _draft(piece: FilePiece | FramePiece, plan: ReadPlan) -> tuple[RawColumns, _Summary]:
    draft = RawColumns(piece.batches(list(plan.source_names.values())), plan)
    checksum = 0
    for cells in draft.columns.values():
        hashes = cells.values.hash(0).to_numpy().astype(np.uint32)
        checksum = zlib.crc32(hashes.take(cells.index).data, checksum)
    return draft, _Summary(draft.height, sys.getsizeof(draft), checksum, draft.evidence())


def _finish(
    drafted: tuple[RawColumns, _Summary],
    checksum: int,
    first_row: int,
    conventions: Conventions,
    plan: ReadPlan,
) -> tuple[Partition, CellReport]:
    draft, summary = drafted
    # A piece is read again when a worker is lost. Were it to differ, a row could be in two partitions.
    if summary.checksum != checksum:
        raise PrivMICError(
            "Part of the table gave other rows when it was read again: save it as Parquet, and leave the files "
            "as they are during the run. Budget that was charged stays spent."
        )
    columns, misfits = draft.finish(conventions)
    return Partition(with_one_id(columns, plan), next(iter(plan.id_columns), None), first_row), misfits

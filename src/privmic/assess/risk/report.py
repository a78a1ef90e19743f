"""`risk`: how exposed people are in a table that has only lost its names. Not private."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Unpack

import polars as pl

from privmic.api.frames import Data, Frame
from privmic.api.options import SourceOptions, documenting
from privmic.arguments import several, whole_number
from privmic.assess.records import Records, distinct_people, to_records_like
from privmic.assess.results import NOT_PRIVATE, render_page, result_dict
from privmic.assess.risk.classes import (
    Anonymity,
    LinkageAttack,
    measure_anonymity,
    measure_linkage,
    number_classes,
)
from privmic.assess.risk.diversity import Diversity, measure_diversity
from privmic.assess.risk.generalization import Generalization, generalize_table
from privmic.assess.risk.passages import (
    Passage,
    describe_anonymity,
    describe_diversity,
    describe_generalization,
    describe_linkage,
)
from privmic.assess.sources import RealTable, read_real
from privmic.errors import InputError
from privmic.io.style import to_library
from privmic.notebook import html_table
from privmic.schema.names import quoted

_MAX_PEOPLE_A_CLASS = 1_000_000


@dataclass(frozen=True, repr=False)
class Risk(Generic[Frame]):
    """How exposed people are. Not private.

    All but `generalization` and `table`, which is a frame of the kind that came in, describe the table as given.
    """

    rows: int
    people: int
    id: str | None
    quasi: list[str]
    anonymity: Anonymity
    diversity: Diversity | None
    linkage: LinkageAttack | None
    generalization: Generalization | None
    table: Frame | None

    @property
    def passages(self) -> list[Passage]:
        """The figures in words, as the terminal, the page and a notebook show them."""
        found = [describe_anonymity(self.anonymity, self.quasi, self.people, has_id=self.id is not None)]
        found += [describe_diversity(self.diversity)] if self.diversity else []
        found += [describe_linkage(self.linkage)] if self.linkage else []
        return found + ([describe_generalization(self.generalization)] if self.generalization else [])

    def to_html(self, name: str = "the table") -> str:
        """A self-contained page, which calls the table by the name given."""
        return render_page("risk.html", risk=self, name=name)

    def __repr__(self) -> str:
        return f"<Risk, not private: {self.passages[0].headline}>"

    def _repr_html_(self) -> str:
        rows = [(each.title, " ".join([each.headline, *each.notes])) for each in self.passages]
        return html_table(NOT_PRIVATE, ["", "Finding"], rows)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        return {key: value for key, value in result_dict(replace(self, table=None)).items() if key != "table"}


@documenting(SourceOptions)
def risk(
    data: Data[Frame],
    *,
    quasi: str | Sequence[str],
    sensitive: str | None = None,
    link: Data[Any] | None = None,
    generalize: int | None = None,
    diversity: int | None = None,
    **options: Unpack[SourceOptions],
) -> Risk[Frame]:
    """Measure k-anonymity on the `quasi` columns, which an outsider could know. The result is not private.

    Of the options on how a file is saved, only `missing` applies to `link`.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        quasi: The columns that an outsider could know.
        sensitive: The column to keep secret, for l-diversity and t-closeness.
        link: A second table, to re-identify people with.
        generalize: Also make `.table`, a copy with at least this many people in each class.
        diversity: The fewest sensitive values in each class of that copy.
        **options: shared.

    Examples:
        >>> result = privmic.risk("examples/clinic.csv", id="patient", quasi=["age", "sex"], generalize=10)
        >>> result.anonymity.k < 10 <= result.generalization.k
        True
    """
    if not quasi:
        raise InputError("Name at least one column that an outsider could know, with --quasi.")
    whole_number(generalize, "--generalize", _MAX_PEOPLE_A_CLASS, least=2)
    if whole_number(diversity, "--diversity", _MAX_PEOPLE_A_CLASS, least=2) and None in (
        generalize,
        sensitive,
    ):
        raise InputError("--diversity shapes a generalized table: give --generalize and --sensitive with it.")
    source = read_real(data, options)
    names = list(dict.fromkeys(source.find(name, "--quasi") for name in several(quasi)))
    # No cell is taken for missing on a guess, since merging values would understate the risk.
    known, secret = source.read(names, forgiving=False), None
    if sensitive is not None:
        if (sensitive := source.find(sensitive, "--sensitive")) in names:
            raise InputError(f"{quoted(sensitive)} is both --quasi and --sensitive: give it as one of them.")
        secret = source.read([sensitive], forgiving=False).variables[sensitive]
    linkage = None if link is None else _link(source, known, link)
    table = generalization = None
    if generalize is not None:
        # The id would undo the work, and so would declared free text.
        written = {
            name: cells
            for name, cells in source.table.columns.items()
            if name in names or (name != source.id_column and source.column(name).type not in ("id", "text"))
        }
        frame, generalization = generalize_table(written, known, secret, generalize, diversity or 1)
        table = to_library(frame, source.table.style.library)
    classes = number_classes(variable.values for variable in known.variables.values())
    anonymity, people = measure_anonymity(classes, known.people), distinct_people(known.people)
    variety = None if secret is None else measure_diversity(classes, known, secret)
    return Risk(
        len(known), people, source.id_column, names, anonymity, variety, linkage, generalization, table
    )


def _link(source: RealTable, known: Records, link: object) -> LinkageAttack:
    """On the quasi-identifiers that the second table has. Its id column, if any, checks the matches."""
    table = source.read_beside(link, source.with_id(known.variables), "--link")
    shared = known.select(name for name in known.variables if name in table.columns)
    if source.id_column is None or source.id_column not in table.columns:
        return measure_linkage(shared, to_records_like(shared, table), ids=None)
    cells = (each.columns[source.id_column] for each in (source.table, table))
    ids = pl.concat([each.texts().gather(each.index).alias("id") for each in cells])
    return measure_linkage(shared, to_records_like(shared, table, source.id_column), ids)

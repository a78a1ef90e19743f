"""A fitted model, to sample from as often as you like at no further cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, cast

import numpy as np
import polars as pl

from privmic.api.frames import Frame
from privmic.api.receipt import Receipt
from privmic.arguments import whole_number
from privmic.errors import InputError
from privmic.forks import refuse_broken_fork
from privmic.io.style import Style
from privmic.io.writing import Outputs
from privmic.synthesis.histories.linkage import MAX_PEOPLE
from privmic.synthesis.histories.sampling import sample_histories
from privmic.synthesis.model.conditions import Where, parse_conditions
from privmic.synthesis.model.file import MAX_ROWS, model_text, read_model
from privmic.synthesis.model.sampling import sample_batches
from privmic.synthesis.model.structure import Structure


@dataclass(frozen=True, repr=False)
class Model(Generic[Frame]):
    """What a release was drawn from. Its guarantee covers whatever is sampled from it.

    Attributes:
        rows: How many rows the release had.
        receipt: The release's receipt.
    """

    structure: Structure
    rows: int
    receipt: Receipt
    style: Style

    def sample(
        self,
        rows: int | None = None,
        *,
        people: int | None = None,
        replicates: int | None = None,
        seed: int | None = None,
        where: Where | None = None,
    ) -> Frame:
        """New rows, in the kind of frame that was released, at no privacy cost.

        Args:
            rows: How many; as many as the release had if left out.
            people: In place of `rows`, for the model of a linked release.
            replicates: Stack this many tables, numbered in a column `replicate`, that differ as much as the real
                table may differ from the release. Analyse each, and combine by Rubin's rules.
            seed: The same seed gives the same rows.
            where: Only rows that meet conditions such as "age>=65", or that hold the values of a dict by column.

        Examples:
            >>> model = privmic.release("examples/clinic.csv", epsilon=1, schema="examples/clinic.toml").model
            >>> model.sample(3, where={"ward": "icu"})["ward"].to_list()
            ['icu', 'icu', 'icu']
        """
        return cast(
            Frame,
            self.style.frame(
                self.batches(rows, people=people, replicates=replicates, seed=seed, where=where),
                self.structure.released,
            ),
        )

    def batches(
        self,
        rows: int | None = None,
        *,
        people: int | None = None,
        replicates: int | None = None,
        seed: int | None = None,
        where: Where | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The same rows as `sample`, as Polars frames of bounded size."""
        refuse_broken_fork()
        random = np.random.default_rng(whole_number(seed, "--seed", 2**64, least=0))
        conditions = parse_conditions(self.structure, where or {})
        linkage = self.structure.linkage
        if linkage and rows is not None:
            raise InputError("This model draws whole people, not single rows: give --people, not --rows.")
        if not linkage and people is not None:
            raise InputError("--people needs the model of a linked release: give --rows.")
        rows = whole_number(rows, "--rows", MAX_ROWS) or self.rows
        if replicates is not None:
            from privmic.synthesis.replicates.drawing import MAX_REPLICATES, sample_replicates  # and SciPy

            count = whole_number(replicates, "--replicates", MAX_REPLICATES) or 1
            return sample_replicates(self.structure, count, rows, conditions, random)
        if linkage:
            people = whole_number(people, "--people", MAX_PEOPLE) or linkage.people
            return sample_histories(self.structure, people, conditions, random)
        return sample_batches(self.structure, rows, conditions, random)

    def text(self) -> str:
        """The model file's content."""
        return model_text(self.structure, self.rows, dict(self.receipt))

    def save(self, path: str | Path) -> None:
        """Write the model file to `path`, whole or not at all."""
        with Outputs() as outputs:
            outputs.reserve(path).write_text(self.text(), encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Model of {len(self.structure.released):,} columns>"


def load_model(path: str | Path) -> Model[pl.DataFrame]:
    """Open a model that `privmic release --model` or `Model.save` wrote.

    Args:
        path: The model file.

    Examples:
        >>> privmic.release("examples/clinic.csv", epsilon=1, id="patient").model.save("model.json")
        >>> privmic.load_model("model.json").sample(10).height
        10
    """
    stored = read_model(path)
    return Model(stored.structure, stored.rows, cast(Receipt, stored.receipt), Style())

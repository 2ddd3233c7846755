"""A mixture as a table."""

from __future__ import annotations

import numpy as np

from gmmcore._table import Table
from gmmcore.mixture.model.mixture import Mixture


def component_table(mixture: Mixture, titles: list[str], notes: list[str]) -> Table:
    table = Table(notes=notes)
    columns = mixture.weights, mixture.means, np.sqrt(mixture.variances)
    for c, (weight, means, deviations) in enumerate(
        zip(*(a.tolist() for a in columns), strict=True)
    ):
        table.append({"component": c, "weight": weight})
        for title, mean, deviation in zip(titles, means, deviations, strict=True):
            table[-1] |= {f"{title} mean": mean, f"{title} sd": deviation}
    if mixture.noise is not None:
        table.append({"component": -1, "weight": mixture.noise.weight})
        table.notes.append("Component -1 is the uniform background.")
    return table

"""A mixture as a table."""

from __future__ import annotations

import numpy as np

from gmmcore._table import Table
from gmmcore.mixture.parameters import Parameters


def component_table(parameters: Parameters, titles: list[str], notes: list[str]) -> Table:
    table = Table(notes=notes)
    columns = parameters.weights, parameters.means, np.sqrt(parameters.variances)
    for c, (weight, means, deviations) in enumerate(
        zip(*(a.tolist() for a in columns), strict=True)
    ):
        table.append({"component": c, "weight": weight})
        for title, mean, deviation in zip(titles, means, deviations, strict=True):
            table[-1] |= {f"{title} mean": mean, f"{title} sd": deviation}
    if parameters.noise is not None:
        table.append({"component": -1, "weight": parameters.noise.weight})
        table.notes.append("Component -1 is the uniform background.")
    return table

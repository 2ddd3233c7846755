"""Every tuned constant of the objective and of the search for its optimum."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Settings:
    ridge: float = 1e-6
    jitter: float = 1e-9
    resolution: float = 0.6
    ties: int = 10
    enough: float = 2
    strength: float = 1
    dense_share: float = 0.1
    dwarfed: float = 100
    sample_rows: int = 8000
    rows_per_column: int = 12
    sample_values: int = 2**21
    starts: int = 2
    tol: float = 1e-4
    steps: int = 30
    local_steps: int = 5
    trials: int = 4
    recovery: float = 0.7
    rounds: int = 20
    stray_margin: float = 15
    strays: int = 2048
    many_columns: int = 8
    wide: int = 100
    margin: float = 1.0
    least_rows: int = 7
    blur: float = 0.0
    sway: float = 1e9
    precision: float = 0.003
    solo: bool = False
    kmeans_tol: float = 1e-4
    repair: int = 2
    risk: float = 1
    apart: float = 5
    twins: float = 0.1
    dense: bool = True
    least: int = 4
    stake: float = 0.02
    ample: float = 4
    skip: int = 0
    kmeans_steps: int = 10
    delete: bool = True

    def tolerance(self, n_parameters: int) -> float:
        return min(1e-6 * max(1, n_parameters / 50), 1e-3)


SETTINGS = Settings()

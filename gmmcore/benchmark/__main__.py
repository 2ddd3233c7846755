"""Time gmmcore beside scikit-learn, if that is installed, and check that the answers agree."""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gmmcore._config import config
from gmmcore._progress import Progress
from gmmcore._table import Table
from gmmcore._threads import SERIAL
from gmmcore._types import Array
from gmmcore.benchmark.cases import CASES, measure, planted, standardise
from gmmcore.benchmark.measure import isolated
from gmmcore.data import as_source
from gmmcore.data.survey import survey


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m gmmcore.benchmark", description=__doc__)
    parser.add_argument("-n", "--rows", type=positive, help="default: 200,000, or all of --data")
    parser.add_argument("-d", "--features", type=positive, default=10, help="default: 10")
    parser.add_argument("-k", "--components", type=positive, default=8, help="default: 8")
    parser.add_argument("--dtype", choices=["float32", "float64"], help="default: the data's")
    parser.add_argument(
        "--data",
        type=Path,
        help="a .npy file, or a .npz with one array or one named X; its columns are standardised",
    )
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def read(path: Path) -> Array:
    content = np.load(path)
    if isinstance(content, np.ndarray):
        return content
    with content:
        if "X" not in content and len(content) != 1:
            raise ValueError(f"{path} holds {', '.join(content)}: name the data X.")
        return content["X" if "X" in content else content.files[0]]


def prepare(options: argparse.Namespace) -> Array:
    if options.data is None:
        X = planted(options.rows or 200_000, options.features, options.components)
    else:
        X = read(options.data)[: options.rows]
    survey(as_source(X), SERIAL).require_rows("--components", options.components)
    dtype = options.dtype or ("float32" if X.dtype.char == "f" else "float64")
    return np.ascontiguousarray(standardise(X), dtype)


def compare(name: str, path: str, k: int) -> dict[str, Any]:
    case = CASES[name]
    if case.workload:
        make, n, d, k = case.workload
        np.save(path := str(Path(path).with_stem("generated")), make(n, d, k))
    ours, megabytes = isolated(measure, case.run, "gmmcore", path, k)
    row = {"case": name, "ms": 1e3 * ours.seconds, "MB": megabytes}
    run, library = case.rival
    if case.agree is None or find_spec(library) is None:
        return row
    try:
        theirs, megabytes = isolated(measure, run, library, path, k)
    except (ValueError, MemoryError) as error:
        return row | {"scikit-learn failed": str(error)[:60]}
    if library == "sklearn":
        row |= {"scikit-learn ms": 1e3 * theirs.seconds, "scikit-learn MB": megabytes}
    return row | {
        "speed-up": theirs.seconds / ours.seconds,
        "same answer": case.agree(ours.answer, theirs.answer),
    }


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    offered = [name for name, case in CASES.items() if not (options.data and case.workload)]
    names = [name for name in offered if options.only.lower() in name.lower()]
    try:
        if not names:
            raise ValueError(f"--only matches none of: {'; '.join(offered)}")
        X = prepare(options)
    except (OSError, EOFError, ValueError, TypeError) as error:
        parser().error(str(error))
    workload = f"{len(X):,} x {X.shape[1]}, {X.dtype}, k = {options.components}"
    table = Table(notes=["MB is peak memory beyond the data, results included."])
    if any(CASES[name].workload for name in names):
        table.notes.append("A row that names a shape generates its own table, in float64.")
    bar = Progress(sys.stderr.isatty(), "Timing", len(names), "row")
    with tempfile.TemporaryDirectory() as folder, bar:
        np.save(path := f"{folder}/X.npy", X)
        for name in names:
            table.append(compare(name, path, options.components))
            bar.show(len(table))
    machine = config()
    if options.json:
        rows = [{k: v for k, v in row.items() if k == "case" or not _is_nan(v)} for row in table]
        print(json.dumps({"machine": machine, "data": workload, "results": rows}, indent=2))
    else:
        print(f"CPU target {machine['CPU target']}, {machine['threads']} threads; {workload}")
        print(table)
        if find_spec("sklearn") is None:
            print("Install scikit-learn to see the speed-up.")
    return int(any(row.get("same answer") is False for row in table))


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


if __name__ == "__main__":
    sys.exit(main())

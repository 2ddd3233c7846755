import json

import numpy as np
import pytest

from gmmcore.benchmark import cases, measure
from gmmcore.benchmark.__main__ import main


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case.agree])
def test_both_libraries_get_the_same_answer(name, monkeypatch):
    monkeypatch.setattr(measure, "PATIENCE", 1e-9)
    case, X = cases.CASES[name], cases.planted(2000, 3, 3)
    ours, theirs = (case.run(cases.Library(n), X, 3).answer for n in ("gmmcore", "sklearn"))
    assert case.agree(ours, theirs)
    assert not all(case.agree(ours + sign * (9 + np.abs(ours)), theirs) for sign in (1, -1))


def test_json_for_the_users_own_data(tmp_path, capsys):
    np.savez(tmp_path / "mine.npz", rows=np.random.default_rng(0).integers(0, 99, (900, 2)))
    assert main(["--data", str(tmp_path / "mine.npz"), "-k", "2", "--only", "bic", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["data"] == "900 x 2, float64, k = 2"
    (row,) = report["results"]
    assert row["same answer"]
    assert row["speed-up"] == pytest.approx(row["scikit-learn ms"] / row["ms"])


def test_bad_data_is_explained(tmp_path, capsys):
    np.save(tmp_path / "gaps.npy", [[1, np.nan]])
    with pytest.raises(SystemExit):
        main(["--data", str(tmp_path / "gaps.npy")])
    assert "NaN at row 0, column 1" in capsys.readouterr().err

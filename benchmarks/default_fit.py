"""The default fit beside scikit-learn's: with its defaults, and run to gmmcore's tolerance."""

from sklearn.datasets import load_iris
from workloads import load, options, show

from gmmcore._table import Table
from gmmcore.benchmark.cases import Library, default_fit
from gmmcore.benchmark.measure import isolated

WORKLOADS = [
    ("cities", 32, "full", "float64"),
    ("pixels_china", 8, "full", "float64"),
    ("cover", 12, "full", "float64"),
    ("mnist_pca50", 10, "full", "float32"),
    ("speech_mfcc39", 64, "diag", "float32"),
    ("1000000x3x4", 4, "full", "float64"),
]


def time_one(library, folder, workload, arguments):
    name, k, family, dtype = workload
    X = load_iris().data if name == "iris" else load(folder, name, dtype)
    return default_fit(Library(library), X, k, covariance_type=family, **arguments)


def compare(folder, workload):
    ours = isolated(time_one, "gmmcore", folder, workload, {})
    theirs = isolated(time_one, "sklearn", folder, workload, {})
    tight = isolated(time_one, "sklearn", folder, workload, {"tol": 1e-6, "max_iter": 1000})
    return {
        "data": workload[0],
        "ms": 1e3 * ours.seconds,
        "x default": theirs.seconds / ours.seconds,
        "likelihood lead": ours.answer - theirs.answer,
        "x tol=1e-6": tight.seconds / ours.seconds,
        "lead at tol=1e-6": ours.answer - tight.answer,
    }


if __name__ == "__main__":
    chosen = options(__doc__)
    rows = [compare(chosen.data, w) for w in WORKLOADS if chosen.only in w[0]]
    show(Table(rows), "x default", "x tol=1e-6")
    show(Table([compare(chosen.data, ("iris", 3, "full", "float64"))]))

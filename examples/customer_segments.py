"""Profile four segments, and keep their numbers. Usage: python customer_segments.py [rows]"""

import sys

import numpy as np
import pandas as pd

import gmmcore

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000


def customers(seed, growth=1.0):
    rng = np.random.default_rng(seed)
    means = np.array([[26, 450, 14], [38, 1500, 26], [52, 900, 9], [66, 350, 5]]) * [1, growth, 1]
    segments = rng.choice(4, n, p=[0.35, 0.15, 0.3, 0.2])
    values = means[segments] * rng.normal(1, [0.13, 0.22, 0.25], (n, 3))
    return pd.DataFrame(values, columns=["age", "spend", "visits"])


last_year = customers(seed=0)
model = gmmcore.GaussianMixture(4, random_state=0).fit(last_year)
print(gmmcore.profile(last_year, model.predict(last_year)))

undecided = model.predict_proba(last_year).max(axis=1) < 0.6
print(f"\n{undecided.mean():.1%} of the customers are undecided, such as:")
print(last_year[undecided].head(3).round(1))

this_year = customers(seed=1, growth=1.1)
retrained = gmmcore.GaussianMixture(4, random_state=1).fit(this_year).align_to(model)
print("\nAfter retraining, each segment has kept its number:")
print(gmmcore.profile(this_year, retrained.predict(this_year)))

"""Irregular laboratory values with a known truth, as lists."""

import numpy as np
import pandas as pd


def long_table(n=300, seed=0, most_visits=12):
    """A line for each subject, a fifth of which fall steeply. The truth is in the last two columns."""
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(70, 10, n), rng.normal(-1, 1.5, n) - 8 * (rng.random(n) < 0.2)
    who = np.arange(n).repeat(rng.integers(1, most_visits + 1, n))
    year = rng.uniform(0, 3, len(who)).round(3)
    lab = level[who] + slope[who] * year + rng.normal(0, 4, len(who))
    columns = {"id": who, "year": year, "lab": lab, "age": rng.normal(60, 8, n)[who]}
    return pd.DataFrame(columns | {"level": level[who], "slope": slope[who]}).drop_duplicates(["id", "year"])


def dated(long, start="2020-01-01"):
    return long.assign(year=pd.Timestamp(start) + pd.to_timedelta(long["year"] * 365.25, unit="D"))

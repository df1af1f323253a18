"""Numbers as text."""

import pandas as pd

from skgrowth.report._model_tables import estimates


def test_a_narrow_interval_gets_the_digits_that_tell_its_ends_apart():
    table = pd.DataFrame({"odds_ratio": [1.000021, 2.0], "lower": [1.000011, 1.0], "upper": [1.000032, 4.0]})
    text = estimates(table, 0.05)
    assert text["odds ratio"].tolist() == ["1.00002", "2.000"]
    assert text["95% interval"].tolist() == ["1.00001 to 1.00003", "1.000 to 4.000"]

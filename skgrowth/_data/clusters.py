"""Read the column that names each subject's cluster."""

import numpy as np
import pandas as pd

from skgrowth._data.cells import one_each
from skgrowth._data.values import level_name, spelling
from skgrowth._utils.typing import Integers


def read_clusters(column: pd.Series) -> tuple[Integers, list[str]]:
    """Each subject's cluster, or -1 if it is unknown; and the clusters' names, in the order of their values."""
    codes, values = pd.factorize(one_each(column).astype(object), sort=True)
    names = [level_name(value) for value in values]
    spellings: dict[str, str] = {}
    for name in names if not isinstance(column.dtype, pd.CategoricalDtype) else ():
        other = spellings.setdefault(spelling(name), name)
        if other != name and name.strip():
            raise ValueError(
                f"Column '{column.name}' holds both {other!a} and {name!a}. Spell them alike or, if they are different "
                "clusters, use astype('category')."
            )
    numbers = {name: at for at, name in enumerate(dict.fromkeys(name for name in names if name.strip()))}
    return np.array([*(numbers.get(name, -1) for name in names), -1])[codes], list(numbers)

"""Sizes past which a fit would exhaust memory or patience. doc/scale.md states them."""

MOST_CLASSES = 100
MOST_WAVES = 10_000
MOST_CELLS = 250_000_000  # in the columns that to_wide spreads over the waves: 2 GB
MOST_PADDED_CELLS = 25_000_000  # of those, if nearly all are empty
MOST_PARAMETERS = 3_000  # before any is tied or fixed; the optimiser keeps several matrices of this order
MOST_DENSE_WAVES = 100  # where the work grows with their square or cube
MOST_RANDOM_EFFECTS = 40
MOST_FILTERED_EFFECTS = 12  # the size of the Gaussian kernel's state
MOST_NODES = 100_000


def refuse_vast_grid(n_subjects: int, n_waves: int) -> None:
    if n_subjects * n_waves > MOST_CELLS:
        raise ValueError(
            f"The result would have {n_subjects:,} subjects by {n_waves:,} waves, and the limit is {MOST_CELLS:,} "
            "cells. Pass times= to predict_trajectory, or fewer subjects."
        )

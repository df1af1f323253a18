from skgrowth._utils.typing import Booleans, Floats, Integers

class Subjects:
    weights: Floats
    known: Floats
    covariates: Floats
    def _replace(self, **changes: object) -> Subjects: ...

class Visits:
    covariates: Floats

class Rows:
    covariates: Floats

class Counts: ...

class Observations:
    row_start: Integers
    data: Floats
    covariates: Floats

def aligned_empty(shape: tuple[int, ...]) -> Floats: ...
def pack_subjects(weights: Floats, known: Integers | None, covariates: Floats, lanes: int) -> Subjects: ...
def pack_shares(weights: Floats, lanes: int) -> Floats: ...
def pack_visits(
    offsets: Integers, variance: Integers, y: Floats, design: Floats, covariates: Floats, reach: Booleans, lanes: int
) -> Visits: ...
def pack_counts(counts: Integers, lanes: int) -> Counts: ...
def pack_rows(y: Floats, design: Floats, covariates: Floats, weights: Floats, lanes: int) -> Rows: ...
def pack_observations(
    subject: Integers,
    data: Floats,
    covariates: Floats,
    n_columns: int,
    n_extras: int,
    lanes: int,
    blank: Floats | float = 0.0,
) -> Observations: ...

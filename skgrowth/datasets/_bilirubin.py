"""Bilirubin of patients with primary biliary cirrhosis at the Mayo Clinic."""

from importlib.resources import files

import pandas as pd

from skgrowth._data.wide import to_wide


def load_bilirubin(*, long: bool = False) -> pd.DataFrame:
    """Serum bilirubin of 312 patients with a disease of the liver, at 1,945 visits over up to 14 years.

    Parameters
    ----------
    long : bool, default=False
        Return one row per visit instead of one per patient.

    Returns
    -------
    DataFrame
        Indexed by ``id``: ``bilirubin_visit1``, ... in mg/dl, and ``year_visit1``, ... since enrolment; ``age`` at
        enrolment; ``sex``; the years ``followed``; and the ``status`` at their end, which is "alive", "transplanted" or
        "died". With ``long=True``, ``id``, ``year`` and ``bilirubin`` are one column each.

    See Also
    --------
    load_wages : A cohort whose classes do not survive a search.
    skgrowth.to_wide : Turn the long table into the wide one.

    Notes
    -----
    The patients took part in the Mayo Clinic's trial of D-penicillamine, from 1974 to 1984. Terry Therneau made the
    records public as ``pbcseq``, in the R package survival.

    References
    ----------
    Murtaugh, P. A., Dickson, E. R., Van Dam, G. M., Malinchoc, M., Grambsch, P. M., Langworthy, A. L., and Gips, C. H.
    (1994). Primary biliary cirrhosis: Prediction of short-term survival based on repeated patient visits. Hepatology,
    20, 126-134.
    """
    with files(__package__).joinpath("bilirubin.csv").open("rb") as file:
        frame = pd.read_csv(file)
    return frame if long else to_wide(frame, id="id", time="year", outcome="bilirubin")

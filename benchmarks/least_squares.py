"""`inference.least_squares_fit` beside lavaan: the test, the estimates and errors of the slope, and the time.

Both fit the models of tests/support/least_squares_studies.py, with errors and fit indices.
Each time is the least of three.

    python benchmarks/least_squares.py [Rscript] [subjects]
"""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import skgrowth as sg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from least_squares_studies import CASES, study

INDICES = "chi2", "df", "rmsea", "cfi", "srmr", "baseline_chi2"
SCRIPT = """
suppressMessages(library(lavaan)); a <- commandArgs(TRUE); d <- read.csv(a[1]); model <- a[2]; robust <- a[3] == "wlsmv"
table <- lavaanify(model, ngroups = if (a[4] == "g") 2 else 1)
ordered <- unique(table$lhs[table$op == "|"]); used <- intersect(c(table$lhs, table$rhs), names(d))
scaled <- if (robust) ".scaled" else ""
wanted <- c(paste0(c("chisq", "df", "rmsea", "cfi"), scaled), "srmr", paste0("baseline.chisq", scaled))
run <- function() {
    fit <- sem(model, d, ordered = if (length(ordered)) ordered else FALSE, parameterization = "theta",
               group = if (a[4] == "g") "g", group.label = if (a[4] == "g") c("0", "1"),
               estimator = if (robust) "WLSMV" else "WLS", missing = if (anyNA(d[used])) "pairwise" else "listwise")
    rows <- parameterEstimates(fit); rows <- rows[rows$lhs == "s", ]
    c(fitMeasures(fit, wanted), unlist(rows[rows$op == "~1", ][1, c("est", "se")]),
      unlist(rows[rows$op == "~~" & rows$rhs == "s", ][1, c("est", "se")]))
}
cat(format(run(), digits = 6), min(replicate(3, system.time(run())[["elapsed"]])))
"""


def with_lavaan(rscript, folder, method, settings, syntax):
    command = [rscript, Path(folder, "fit.R"), Path(folder, "data.csv"), syntax, method, settings.get("group", "none")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return [float(each.replace("NA", "nan")) for each in done.stdout.split()] or done.stderr.strip()


def with_skgrowth(X, method, settings):
    fit = sg.inference.least_squares_fit(sg.LatentGrowthCurve(**settings), X, method)
    table = fit.parameters()
    rows = [table[table["parameter"].str.fullmatch(name)].iloc[0] for name in (r"(u\.)?linear", r"var\((u\.)?linear\)")]
    return [*fit.fit_indices()[list(INDICES)], *(row[column] for row in rows for column in ("estimate", "std_error"))]


def main(rscript="Rscript", subjects=1200):
    X = study(int(subjects))
    print(f"| Model | Program | {' | '.join(INDICES)} | linear | error | var(linear) | error | Seconds |")
    print("| --- " * (len(INDICES) + 7) + "|")
    with tempfile.TemporaryDirectory() as folder:
        X.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "fit.R").write_text(SCRIPT)
        for name, (method, settings, syntax) in CASES.items():
            ours = partial(with_skgrowth, X, method, settings)
            rows = {"skgrowth": [*ours(), min(timeit.repeat(ours, number=1, repeat=3))]}
            rows["lavaan"] = with_lavaan(rscript, folder, method, settings, syntax)
            for program, row in rows.items():
                cells = " ".join(row.split()) if isinstance(row, str) else " | ".join(f"{each:.5g}" for each in row)
                print(f"| {name} | {program} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

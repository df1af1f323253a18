"""The report's tables, as files for a manuscript."""

import csv
import re

import pytest
from catalogue import GBTM, cohort
from report_page import Page

import skgrowth as sg
from skgrowth import inference

NAMES = ["=1+1 {\\b é}", "[50%] & <b>_😀", "-x^2 #$~"]
X = cohort(150)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("tables"), GBTM(n_components=3).fit(X).name_classes(NAMES)
    later = {"Death & <i>more</i>": inference.distal_survival(model, X, ("end", "died"), covariates=["arm"])}
    paths = [folder / f"tables.{suffix}" for suffix in ("csv", "rtf", "tex")]
    page = Page(sg.write_report(model, X, folder / "report.html", tables=paths, analyses=later, describe=["x"]))
    tables = {name: rows for name, rows in page.rows.items() if name.startswith("table-")}
    tables = {name: [[" ".join(cell.split()) for cell in row] for row in rows] for name, rows in tables.items()}
    return page, tables, dict(zip(("csv", "rtf", "tex"), paths, strict=True))


def test_a_spreadsheet_gets_the_reports_tables_and_no_formula(written):
    page, tables, paths = written
    blocks = [list(csv.reader(each.splitlines())) for each in paths["csv"].read_text("utf-8-sig").split("\n\n")[:-1]]
    for (name, rows), ((caption,), *found) in zip(tables.items(), blocks, strict=True):
        assert page.texts[name].startswith(caption)
        assert [[cell.strip() for cell in row] for row in found] == rows
        for cell in (cell for row in found for cell in row if cell.startswith(("=", "+", "-", "@"))):
            assert float(cell.replace(",", "")) < 0


def test_a_word_processor_gets_them_cell_by_cell(written):
    _, tables, paths = written

    def plain(text):
        assert not re.search(r"[{}\\]", re.sub(r"\\u-?\d+\\'3f", "", text))
        units = re.sub(r"\\u(-?\d+)\\'3f", lambda match: chr(int(match[1]) % 2**16), text)
        return units.encode("utf-16", "surrogatepass").decode("utf-16")

    lines = [line for line in paths["rtf"].read_text("ascii").splitlines() if line.endswith(r"\row")]
    found = [list(map(plain, re.findall(r"\\fs18 (.*?)\\cell", line))) for line in lines]
    assert found == [row for rows in tables.values() for row in rows]


def test_latex_gets_names_as_text(written):
    _, tables, paths = written
    text = paths["tex"].read_text("utf-8")
    assert text.count(r"\begin{longtable}") == len(tables)
    assert r"=1+1 \{\textbackslash{}b é\}" in text
    assert r"{[}50\%{]} \& \textless{}b\textgreater{}\_😀" in text
    assert r"-x\textasciicircum{}2 \#\$\textasciitilde{}" in text
    assert r"\caption{Death \& \textless{}i\textgreater{}more" in text
    assert {mark for mark in text if not mark.isascii()} <= set("é😀²“”")


def test_an_analysis_has_its_test_and_its_forest_plot(written):
    page = written[0]
    assert page.table("analysis-0-3").loc["died", "df"] == "2"
    assert "arm=placebo" in page.images["figure-analysis-0"]


@pytest.mark.parametrize(
    ("tables", "message"), [("tables.docx", "Word opens '.rtf'"), (True, "a path or a list"), ("same.tex", "own file")]
)
def test_other_files_are_refused_before_any_is_written(tables, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        sg.write_report(GBTM().fit(X), X, "same.tex", tables=tables)
    assert not list(tmp_path.iterdir())


def test_competing_causes_each_have_their_incidence(tmp_path):
    data = X.assign(first=X["died"] * (X["x"] > 0), second=X["died"] * (X["x"] <= 0))
    model = GBTM(event=("end", {"stroke": "first", "fall": "second"})).fit(data).name_classes(["low", "high"])
    page = Page(sg.write_report(model, data, tmp_path / "report.html"))
    row = page.table("survival").loc["fall"].iloc[-1]
    expected = inference.survival_curves(model, [float(row["time"])], incidence_of="fall").loc["high", "estimate"]
    assert (row["class"], float(row["cumulative incidence"])) == ("high", pytest.approx(expected.item(), abs=1e-4))
    assert {"stroke", "fall"} <= set(page.images["figure-survival"])

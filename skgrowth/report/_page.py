"""Fill the report's HTML template, numbering its tables and figures."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from skgrowth._results.naming import mention
from skgrowth._utils.wording import counted, listed
from skgrowth.report._cells import numeric_columns
from skgrowth.report._export import Captioned


def render(**context: Any) -> tuple[str, list[Captioned]]:
    """The page, and the tables that it shows."""
    environment = Environment(
        loader=PackageLoader("skgrowth.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "listed": listed, "mention": mention, "numeric": numeric_columns}
    numbers: dict[str, dict[str, int]] = {"Table": {}, "Figure": {}}
    shown: list[Captioned] = []

    def label(kind: str, name: str) -> str:
        """Tables and figures are numbered in the order in which they are first mentioned."""
        return f"{kind} {numbers[kind].setdefault(name, len(numbers[kind]) + 1)}"

    def captioned(name: str, caption: Any) -> Any:
        """Notes a table under its caption, which is markup."""
        shown.append(Captioned(label("Table", name), caption.striptags(), context["tables"][name]))
        return caption

    return environment.get_template("report.html.jinja").render(label=label, captioned=captioned, **context), shown

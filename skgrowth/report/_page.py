"""Fill the report's HTML template, numbering its tables and figures."""

from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from skgrowth._results.naming import mention
from skgrowth._utils.wording import counted, listed

_NUMBERS = r"(?:[-<+\d.,%e∞ *]|to|withheld)*"


def render(**context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("skgrowth.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "listed": listed, "mention": mention, "numeric": _numeric}
    numbers: dict[str, dict[str, int]] = {"Table": {}, "Figure": {}}

    def label(kind: str, name: str) -> str:
        """Tables and figures are numbered in the order in which they are first mentioned."""
        return f"{kind} {numbers[kind].setdefault(name, len(numbers[kind]) + 1)}"

    return environment.get_template("report.html.jinja").render(label=label, **context)


def _numeric(table: pd.DataFrame) -> list[bool]:
    """Which columns of text hold only numbers, to be set flush right."""
    return [bool(column.str.fullmatch(_NUMBERS).all()) for _, column in table.items()]

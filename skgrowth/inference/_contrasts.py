"""Delta-method intervals and Wald tests for any function of the parameters."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.errors import Errors, Function
from skgrowth._results.irregular import IrregularParameters
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted

_OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
}


def contrast(model: Fitted, expressions: Any, *, errors: str | Errors = "robust", alpha: float = 0.05) -> pd.DataFrame:
    """Estimate functions of the parameters, with delta-method errors and intervals.

    Parameters
    ----------
    model : fitted estimator or FitResults
    expressions : str or callable, or a list or dict of them
        Arithmetic on the names in ``model.parameters()``, with exp, log and sqrt, such as
        ``"linear~treated[1] - linear~treated[0]"``. ``"a = b"`` means ``a - b``. A callable gets the estimates as a
        Series and returns a number. A dict's keys name the rows.
    errors : {"robust", "observed"} or Errors, default="robust"
    alpha : float, default=0.05

    Returns
    -------
    DataFrame
        ``estimate``, ``std_error``, ``lower``, ``upper``, ``p_value`` against 0, and the ``df`` behind those three.

    See Also
    --------
    wald_test : A joint test of hypotheses about the parameters.

    References
    ----------
    Oehlert, G. W. (1992). A note on the delta method. The American Statistician, 46.
    """
    fit = results_of(model)
    names, function = compiled(fit.parameterization, expressions)
    sampling = fit.errors(errors)
    irregular = IrregularParameters(fit.parameterization, sampling)

    def table_of(of_internal: Function) -> pd.DataFrame:
        return sampling.table(of_internal, alpha, with_df=True)

    table = table_of(irregular.stretched(function))
    if irregular.sets:
        table[["lower", "upper"]] = table_of(irregular.stretched(function, alpha))[["lower", "upper"]]
        plain = table["p_value"].to_numpy()
        table["p_value"] = irregular.p_value(function, lambda each: table_of(each)["p_value"].to_numpy(), plain)
    return table.set_axis(pd.Index(names, name="contrast"))


def wald_test(model: Fitted, hypotheses: Any, *, errors: str | Errors = "robust") -> pd.Series:
    """Test jointly that hypotheses hold, such as ``"linear[0] = linear[1] = linear[2]"``.

    Parameters
    ----------
    model : fitted estimator or FitResults
    hypotheses : str or callable, or a list of them
        As for `contrast`; one without "=" is compared with 0.
    errors : {"robust", "observed"} or Errors, default="robust"

    Returns
    -------
    Series
        ``statistic``, ``df`` and ``p_value``.

    See Also
    --------
    contrast : Estimates and intervals for functions of the parameters.
    likelihood_ratio_test : Test a model against one that contains it.

    References
    ----------
    Wald, A. (1943). Tests of statistical hypotheses concerning several parameters when the number of observations is
    large. Transactions of the American Mathematical Society, 54.
    """
    fit = results_of(model)
    result = joint_test(IrregularParameters(fit.parameterization, fit.errors(errors)), hypotheses)
    if np.isnan(result["statistic"]):
        raise ValueError("This cannot be tested: it involves parameters that are not identified, or none that is free.")
    return result


def joint_test(irregular: IrregularParameters, hypotheses: Any) -> pd.Series:
    """The row of `wald_test`, with NaN where there is nothing to test."""
    function = compiled(irregular.parameterization, hypotheses)[1]
    test = irregular.errors.test
    result = test(irregular.stretched(function))
    result["p_value"] = irregular.p_value(function, lambda each: test(each)["p_value"], result["p_value"])
    return result


def compiled(parameterization: Parameterization, expressions: Any) -> tuple[list[str], Function]:
    """Names for the expressions' values, and the values as a function of the estimates."""
    if not isinstance(expressions, Mapping):
        listed = [expressions] if isinstance(expressions, str) or callable(expressions) else expressions
        expressions = {each if isinstance(each, str) else f"contrast {at}": each for at, each in enumerate(listed)}
    names, parts = [], list[Callable[[pd.Series], float]]()
    for name, expression in expressions.items():
        terms = [expression] if callable(expression) else _parse(parameterization.labels, expression)
        names += [name] if len(terms) == 1 else [f"{name} ({at + 1})" for at in range(len(terms))]
        parts += terms

    def function(values: Floats) -> Floats:
        estimates = pd.Series(values, index=parameterization.labels)
        return np.array([part(estimates) for part in parts], dtype=float)

    return names, function


def _parse(labels: list[str], text: str) -> list[Callable[[pd.Series], float]]:
    """One function for an expression, or one for each "=" of an equation. The text is never executed."""
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    source = re.sub(rf"(?<![\w~])(?:{names})(?![\w~\[@])", lambda match: f" _{labels.index(match[0])} ", text)

    def build(node: ast.AST) -> Callable[[pd.Series], float]:
        operands: list[ast.expr]
        match node:
            case ast.Constant(value=int() | float() as value):
                return lambda _: float(value)
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name) and int(name[1:]) < len(labels):
                return operator.itemgetter(labels[int(name[1:])])
            case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
                operation, operands = _OPERATIONS[type(op)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATIONS:
                operation, operands = _OPERATIONS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), [argument], []) if name in _OPERATIONS:
                operation, operands = _OPERATIONS[name], [argument]
            case _:
                raise SyntaxError
        inner = [build(each) for each in operands]
        return lambda estimates: operation(*(each(estimates) for each in inner))

    try:
        first, *others = (f"({side})" for side in re.split("==?", source.replace("^", "**")))
        differences = [f"{first} - {other}" for other in others] or [first]
        return [build(ast.parse(each, mode="eval").body) for each in differences]
    except SyntaxError:
        raise ValueError(
            f"Cannot read {text!r}. It may hold numbers, + - * / ** =, exp, log, sqrt, and these parameters: "
            f"{quoted(labels, 30)}."
        ) from None

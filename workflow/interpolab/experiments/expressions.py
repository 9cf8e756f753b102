"""Derived parameters: text such as "n ** 1.5" is an arithmetic expression in axes and other parameters.

Expressions are evaluated by simpleeval, with only the operators and functions below, so they cannot run code.
"""

import ast
import math
from collections.abc import Mapping
from functools import cache

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, SimpleEval

from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.schema import suggest_close_match
from interpolab.experiments.component import ParameterInfo
from interpolab.experiments.experiment_config import Parameters

FUNCTIONS = {
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "min": min,
    "max": max,
    "abs": abs,
}
_OPERATOR_NODES = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd)
# `math.pow` overflows on a huge exponent, where Python's integer power would hang.
_OPERATORS = {node: DEFAULT_OPERATORS[node] for node in _OPERATOR_NODES} | {ast.Pow: math.pow}
_ALLOWED_NODES = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, *_OPERATOR_NODES)
_INTEGER_RELATIVE_TOLERANCE = 1e-14  # 0.1 * 30 is 3.0000000000000004 in floating point.


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@cache
def _parse_expression(text: str) -> ast.expr | None:
    """Return the syntax tree of `text`, or None if it is not an arithmetic expression."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    is_allowed = all(
        is_number(node.value) if isinstance(node, ast.Constant) else isinstance(node, _ALLOWED_NODES)
        for node in ast.walk(tree)
    )
    return tree if is_allowed else None


@cache
def find_variables(text: str) -> frozenset[str] | None:
    """Return the variables of the expression `text`, or None if it is not an arithmetic expression."""
    tree = _parse_expression(text)
    if tree is None:
        return None
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called)


def evaluate_expression(text: str, values: Parameters) -> float:
    """Return the value of the expression `text`, whose variables are looked up in `values`."""
    variables = find_variables(text)
    if variables is None:
        raise InputError(f"expected a number, or an expression with + - * / ** // % and {', '.join(FUNCTIONS)}")
    names = sorted(variables)
    for name in names:
        if name not in values:
            raise InputError(f"{name} is not an axis or a parameter" + suggest_close_match(name, values))
        if not is_number(values[name]):
            raise InputError(f"{name} is {values[name]!r}, which is not a number")
    try:
        result: float = SimpleEval(_OPERATORS, FUNCTIONS, values).eval(text, _parse_expression(text))
    except (InvalidExpression, ArithmeticError, TypeError, ValueError) as error:
        location = ", ".join(f"{name}={values[name]}" for name in names)
        raise InputError(f"cannot be evaluated{f' at {location}' if location else ''}: {error}") from None
    return result


def convert_number(value: float, info: ParameterInfo) -> float:
    """Return the computed `value` as the type that the parameter `info` expects.

    Only a size, which is declared as an integer, is rounded. A plug-in's other arguments receive an `int` if `value`
    already is an integer, unless their default is a float.
    """
    if not math.isfinite(value) or float in info.types:
        return value
    if int in info.types:
        return round(value)
    if isinstance(info.default, float):
        return float(value)
    return round(value) if math.isclose(value, round(value), rel_tol=_INTEGER_RELATIVE_TOLERANCE) else value


def _is_numeric(value: object) -> bool:
    """Return True if `value` is a number, or an expression other than a single word."""
    if isinstance(value, str):
        return find_variables(value) is not None and not value.isidentifier()
    return is_number(value)


def _is_expression(text: str, info: ParameterInfo | None, scope: Parameters) -> bool:
    """Return True if `text`, given for the parameter `info`, can only be an expression in `scope`."""
    info = info or ParameterInfo(None)  # The parameter goes to the `**kwargs` of a plug-in.
    if object not in info.types:
        return not info.types.isdisjoint((int, float)) and text not in info.types  # `pooling: all` is a literal.
    variables = find_variables(text)
    if variables is None or not all(_is_numeric(scope.get(name)) for name in variables):
        return False
    if variables:
        return not (text.isidentifier() and isinstance(info.default, str))
    # A constant expression, such as "10 ** -3". A quoted number or a date such as "2024-11" remains a string.
    return not isinstance(info.default, str) and not set(text).isdisjoint("*/(% ")


def derive_parameters(
    given: Parameters, infos: Mapping[str, ParameterInfo], outer_values: Parameters
) -> tuple[Parameters, set[str]]:
    """Evaluate the values in `given` that are expressions, in dependency order.

    Variables are looked up in `given`, then in `outer_values`, then among the defaults in `infos`. Return the
    derived values, and the names that were taken from `outer_values`.
    """
    texts = {name: text for name, text in given.items() if isinstance(text, str)}
    if not texts:
        return {}, set()
    defaults = {name: info.default for name, info in infos.items()}
    scope = defaults | outer_values | given
    pending = {name: text for name, text in texts.items() if _is_expression(text, infos.get(name), scope)}
    derived: Parameters = {}
    used_names: set[str] = set()
    while pending:
        ready = [
            name for name, text in pending.items() if not (find_variables(text) or set()) & (pending.keys() - {name})
        ]
        if not ready:
            raise InputError(f"{' and '.join(pending)} are derived from each other; give one of them a value")
        for name in ready:
            text = pending.pop(name)
            others = {other: value for other, value in given.items() if other != name}
            with prefix_errors(f"{name}: {text!r}"):
                value = evaluate_expression(text, defaults | outer_values | others | derived)
            derived[name] = convert_number(value, infos.get(name, ParameterInfo(None)))
            used_names |= (find_variables(text) or set()) & (outer_values.keys() - others.keys())
    return derived, used_names

"""Products of matrices.

A weight that is a plain factor becomes the kernel of a `dense` op, which reads it once for the
whole batch. Any other factor is copied for each sample.
"""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

from .elements import joint_kind, multiply
from .reductions import sum_
from .shapes import reshape, transpose, viewed
from .tensor import (
    Batch,
    Node,
    Tensor,
    Traced,
    axes_of,
    elements,
    lift,
    make,
    refuse,
    reshaped,
    sample_shape,
    traces,
    without_ones,
)

Factor = tuple[Traced, str]  # with a letter for each axis


def chosen(letters: str, present: str, absent: str = "") -> str:
    return "".join(letter for letter in letters if letter in present and letter not in absent)


def ordered(factor: Factor, wanted: str) -> Tensor:
    return transpose(factor[0], [factor[1].index(letter) for letter in wanted])


def lengths(factor: Factor, letters: str) -> list[Any]:
    return [factor[0].shape[factor[1].index(letter)] for letter in letters]


def summed(factor: Factor, kept: str) -> Factor:
    x, letters = factor
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    return (sum_(x, axes) if axes else x), chosen(letters, kept)


def as_weight(factor: Factor) -> tuple[Node, str] | None:
    """The weight that it is or permutes, with its letters in the weight's own order."""
    x, letters = factor
    node = x.node
    if node.op == "permute" and node.shape == x.shape:
        order = node.settings["order"]
        node, letters = node.inputs[0], "".join(letters[order.index(a)] for a in range(len(order)))
    elif without_ones(node.shape) != without_ones(x.shape):
        return None
    return (node, letters) if node.op == "parameter" else None


def by_kernel(a: Factor, b: Factor, result: str) -> Factor | None:
    weight = as_weight(b)
    if weight is None or chosen(a[1], chosen(b[1], result)):
        return None
    node, letters = weight
    inner, units, rows = chosen(letters, a[1]), chosen(letters, result), chosen(a[1], result)
    if letters not in (inner + units, units + inner) or any(
        isinstance(size, Batch) for size in lengths(a, inner) + lengths(b, letters)
    ):
        return None
    leading, count = sample_shape(lengths(a, rows)), elements(lengths(b, units))
    x = reshaped(ordered(a, rows + inner).node, [*leading, elements(lengths(a, inner))])
    settings = {"units": count, **({} if letters == inner + units else {"transposed": True})}
    dense = make("dense", [x], [*leading, count], settings, variables=node.variables)
    return Traced(dense, lengths(a, rows) + lengths(b, units), a[0].kind), rows + units


def by_matmul(a: Factor, b: Factor, result: str) -> Factor:
    """The batch's axis stays, even if the result lacks it."""
    result += "".join(c for c, size in zip(a[1], a[0].shape) if isinstance(size, Batch))
    both, inner = chosen(a[1], chosen(b[1], result)), chosen(a[1], b[1], result)
    rows, columns = chosen(a[1], a[1], b[1]), chosen(b[1], b[1], a[1])
    shared = lengths(a, both)
    height, depth = elements(lengths(a, rows)), elements(lengths(a, inner))
    width, stacked = elements(lengths(b, columns)), sample_shape(shared)
    stacked = stacked if len(stacked) <= 3 else (elements(stacked),)
    left = reshaped(ordered(a, both + rows + inner).node, [*stacked, height, depth])
    right = reshaped(ordered(b, both + inner + columns).node, [*stacked, depth, width])
    node = make("matmul", [left, right], [*stacked, height, width])
    shape = shared + lengths(a, rows) + lengths(b, columns)
    return Traced(node, shape, joint_kind(a[0], b[0])), both + rows + columns


def without_single(factor: Factor, other: Factor) -> Factor:
    """Drops the axes that are only there to be broadcast."""
    x, letters = factor
    kept = [
        (size, letter)
        for size, letter in zip(x.shape, letters)
        if size != 1 or letter not in other[1] or lengths(other, letter) == [1]
    ]
    return viewed(x, [size for size, _ in kept]), "".join(letter for _, letter in kept)


def contract(a: Factor, b: Factor, result: str) -> Factor:
    a, b = without_single(a, b), without_single(b, a)
    a, b = summed(a, result + b[1]), summed(b, result + a[1])
    product = by_kernel(a, b, result) or by_kernel(b, a, result) or by_matmul(a, b, result)
    return summed(product, result)


def spelled(equation: str, operands: Sequence[Traced]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare ones for an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    counts = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands)]
    spare = chosen(string.ascii_letters, string.ascii_letters, equation)[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, counts)]
    if any(len(set(term)) < len(term) for term in terms):
        refuse(f"the equation {equation} takes a diagonal")
    return terms, result.replace("...", spare)


@traces()
def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    lifted = list(map(lift, operands))
    terms, result = spelled(equation, lifted)
    product = lifted[0], terms[0]
    for place in range(1, len(terms)):
        product = contract(
            product, (lifted[place], terms[place]), "".join([result, *terms[place + 1 :]])
        )
    return ordered(summed(product, result), result)


@traces()
def matmul(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = lift(a), lift(b)
    left = "j" if a.ndim == 1 else "...ji" if transpose_a else "...ij"
    right = "j" if b.ndim == 1 else "...kj" if transpose_b else "...jk"
    return einsum(f"{left},{right}->...{chosen('ik', left + right)}", [a, b])


@traces()
def matvec(a: Tensor, b: Tensor) -> Tensor:
    return einsum("...ij,...j->...i", [a, b])


@traces()
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    a, b = lift(a), lift(b)
    if isinstance(axes, int):
        axes = list(range(a.ndim - axes, a.ndim)), list(range(axes))
    left, right = string.ascii_uppercase[: a.ndim], list(string.ascii_lowercase[: b.ndim])
    for own, other in zip(axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)):
        right[other] = left[own]
    return einsum(f"{left},{''.join(right)}", [a, b])


@traces()
def dot(a: Tensor, b: Tensor) -> Tensor:
    a, b = lift(a), lift(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else multiply(a, b)


@traces()
def outer(a: Tensor, b: Tensor) -> Tensor:
    return multiply(reshape(a, [-1, 1]), reshape(b, [1, -1]))

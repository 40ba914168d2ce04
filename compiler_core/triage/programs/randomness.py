"""A compiler may draw other random numbers than the reference, which would hide any fault behind a dropout.

So a random program that differs is compiled again, to draw the same ones. That is not what the user
deploys, and so it can show a fault, but never makes the verdict `ok`.
"""

from dataclasses import replace

from ..report import Kind
from .comparison import VARIES, Comparison, ResultComparator

AGREES = "they are random, and were found right only when compiled to draw the reference's numbers"
OTHER_DRAWS = "the results are random, and the compiler does not draw the reference's numbers even if told to"


def with_same_draws(comparator: ResultComparator, first: Comparison) -> tuple[ResultComparator, Comparison]:
    """The comparison to go on with, and who has made it: `comparator`, or one of the other compilation."""
    if not first.differences and VARIES not in first.unchecked:
        return comparator, first
    program = comparator.program.with_same_draws(comparator.context.cancel)
    if program is None or not program.results:
        return comparator, first
    other = replace(comparator, program=program)
    second = other.compare(program.results)
    wrong = {each.name for each in second.differences}
    # A rare draw, as of a dropped layer, looks like a fault in the first comparison alone.
    lasting = [x for x in first.differences if x.name in wrong or x.kind is Kind.DESCRIPTOR_MISMATCH]
    if lasting:
        return comparator, replace(first, differences=lasting)
    if not wrong:
        random = [*first.unchecked.get(VARIES, ()), *(each.name for each in first.differences)]
        if agreeing := [name for name in random if name not in second.unchecked.get(VARIES, ())]:
            second.unchecked[AGREES] = agreeing
    return other, second

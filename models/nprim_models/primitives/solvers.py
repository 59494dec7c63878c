"""Picks the solver that an expert's settings name."""

from nprim_models.primitives import closed_form
from nprim_models.primitives.library import Expert, Labels, Problem


def label(expert: Expert, problem: Problem) -> Labels:
    """Find the feasibility, clearance and cost of every primitive, with the expert's solver."""
    if expert.solver == "literal":
        from nprim_models.primitives import literal  # OSQP and SciPy are not installed on the aircraft

        return literal.label(expert, problem)
    return closed_form.label(expert, problem)

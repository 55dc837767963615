"""The built-in backends. They are found through entry points, as a third party's are."""

from typing import Any

from irl_cvx.solving.backend import EXPONENTIAL, LP, MILP, OTHER_CONE, QP, SOCP, Backend, Structure

_CONIC = (LP, QP, SOCP, EXPONENTIAL)
_HIGHS_TOLERANCES = ("primal_feasibility_tolerance", "dual_feasibility_tolerance")
# HiGHS drops entries below 1e-9 by default, which matter where duals are large.
_HIGHS = {"qp_iteration_limit": 100_000, "small_matrix_value": 1e-12}


def _clarabel_factorisation(structure: Structure, attempt: int) -> dict[str, Any]:
    options: dict[str, Any] = {"direct_solve_method": "faer" if structure.fills_in else "qdldl"}
    if attempt == 0 and structure.fills_in and not structure.has_cones:
        # Refining through a dense factor is slow, and the check says if it was needed.
        options["iterative_refinement_enable"] = False
    return options


def _highs_pivots(structure: Structure, attempt: int) -> dict[str, Any]:
    """Simplex needs a pivot or two a row, but among many ties it can circle for ever."""
    most = 20_000 + 20 * (structure.n_rows + structure.n_unknowns)
    return {"simplex_iteration_limit": min(int(most), 2**31 - 1)}


CLARABEL = Backend(
    "CLARABEL",
    takes=(*_CONIC, OTHER_CONE),
    tolerances=("tol_feas",),
    gap_tolerances=("tol_gap_abs", "tol_gap_rel"),
    time_limit="time_limit",
    attempts=(
        (1, {}),
        (1e-3, {"static_regularization_constant": 1e-11}),
        (1, {"max_step_fraction": 0.8}),
        # An unknown that only equalities hold has no pivot but this.
        (1, {"static_regularization_constant": 1e-7}),
    ),
    tune=_clarabel_factorisation,
    ranks={"lp": 2, "qp": 1, "sparse": 2, "dense": 1, "cones": 1, "sparse cones": 2},
)
ECOS = Backend(
    "ECOS",
    takes=_CONIC,
    tolerances=("feastol",),
    gap_tolerances=("abstol", "reltol"),
    attempts=((1, {"max_iters": 300}), (1e-2, {"max_iters": 300}), (30, {"max_iters": 300})),
    ranks={"lp": 4, "qp": 4, "sparse": 4, "dense": 4, "cones": 2, "sparse cones": 1},
    was_interrupted=lambda raw: raw["info"]["exitFlag"] == -4,  # ECOS_SIGINT
    install_hint="For ECOS, install irl-cvx with its 'ecos' extra.",
)
# cvxpy's own guide warns that ECOS_BB can be wrong, so it is never suggested.
ECOS_BB = Backend("ECOS_BB", takes=())
HIGHS = Backend(
    "HIGHS",
    takes=(LP, QP, MILP),
    tolerances=(*_HIGHS_TOLERANCES, "mip_feasibility_tolerance"),
    gap_tolerances=("mip_rel_gap", "mip_abs_gap"),
    finest=1e-10,
    time_limit="time_limit",
    attempts=(
        # Its usual regularisation of 1e-7 moves a QP's answer by more than the tolerance.
        (1, {**_HIGHS, "qp_regularization_value": 1e-12}),
        (0.1, {**_HIGHS, "qp_regularization_value": 1e-14, "presolve": "off"}),
        (1, {**_HIGHS, "solver": "ipm"}),
        # The dual simplex, which also follows "ipm", gives up where duals are very large.
        (1, {**_HIGHS, "simplex_strategy": 4}),  # the primal simplex
    ),
    tune=_highs_pivots,
    nest="highs_options",
    ranks={"lp": 1, "sparse": 3, "dense": 3, "integer": 1},
    fails_fast=True,
)
OSQP = Backend(
    "OSQP",
    takes=(LP, QP),
    tolerances=("eps_abs", "eps_rel"),
    time_limit="time_limit",
    attempts=((1, {"max_iter": 200_000, "polishing": True}), (1e-2, {"max_iter": 200_000})),
    ranks={"qp": 3},
    was_interrupted=lambda raw: raw.info.status == "interrupted",
    misses_interrupts=True,
    fails_slowly=True,
)
PIQP = Backend(
    "PIQP",
    takes=(LP, QP),
    tolerances=("eps_abs", "eps_rel"),
    gap_tolerances=("eps_duality_gap_abs", "eps_duality_gap_rel"),
    attempts=((1, {}), (1e-2, {"iterative_refinement_always_enabled": True})),
    ranks={"lp": 3, "qp": 2, "sparse": 1, "dense": 2},
)
QOCO = Backend(
    "QOCO",
    takes=(LP, QP, SOCP),
    tolerances=("abstol", "reltol"),
    attempts=((1, {}), (1e-2, {})),
)
SCIPY = Backend(
    "SCIPY",
    takes=(LP, MILP),
    tolerances=_HIGHS_TOLERANCES,
    gap_tolerances=("mip_rel_gap",),
    finest=1e-10,
    time_limit="time_limit",
    attempts=((1, {"method": "highs"}), (0.1, {"method": "highs", "presolve": False})),
    tune=lambda structure, attempt: {"mip_abs_gap": 0.0} if structure.has_integers else {},
    nest="scipy_options",
    ranks={"integer": 2},
)
SCS = Backend(
    "SCS",
    takes=(*_CONIC, OTHER_CONE),
    tolerances=("eps_abs", "eps_rel"),
    time_limit="time_limit_secs",
    attempts=((1, {}), (1e-2, {})),
    ranks={"lp": 5, "qp": 5, "sparse": 5, "dense": 5, "cones": 3, "sparse cones": 3},
    was_interrupted=lambda raw: raw["info"]["status_val"] == -5,  # SCS_SIGINT
    misses_interrupts=True,
    fails_slowly=True,
)

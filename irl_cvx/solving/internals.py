"""All that is used of cvxpy's internals, so that a new cvxpy has one file to be checked against."""

from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Equality, Inequality
from cvxpy.lin_ops.lin_op import CONSTANT_ID
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from cvxpy.problems.problem import SolverInverseData
from cvxpy.problems.problem_form import ProblemForm
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeMatrixStuffing, ParamConeProg
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP
from cvxpy.reductions.solvers.solver import Solver
from cvxpy.reductions.solvers.solving_chain import resolve_and_build_chain

__all__ = [
    "CONSTANT_ID",
    "ID_COUNTER",
    "SOLVER_MAP_CONIC",
    "SOLVER_MAP_QP",
    "Atom",
    "Chain",
    "ConeMatrixStuffing",
    "DivExpression",
    "Equality",
    "Hstack",
    "Inequality",
    "NegExpression",
    "ParamConeProg",
    "ProblemForm",
    "Solver",
    "SolverInverseData",
    "index",
    "resolve_and_build_chain",
    "special_index",
]

"""Running solvers on a cvxpy problem, and judging what they claim. It knows no MDP."""

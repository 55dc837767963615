"""The model: an MDP, an expert and features, ready to be solved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.features import as_features
from irl_cvx.mdp.memory import Remembering
from irl_cvx.mdp.process import MDP
from irl_cvx.methods.unseen_actions import ExpertValues
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.horizon_part import HorizonPart
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.preference_part import EmptyPart, PreferencePart
from irl_cvx.modeling.vocabulary import Source, Vocabulary
from irl_cvx.result import Result
from irl_cvx.run import Run
from irl_cvx.solvable import Solvable


class Model(Vocabulary, Solvable[Result]):
    """The question of which ``reward = features @ weights`` explains an expert.

    Its attributes are cvxpy expressions, in which objectives and constraints are written. It can
    be solved any number of times, and no solve affects another.

    Parameters
    ----------
    mdp : MDP
    expert : Expert, list of Expert, array_like or None
        Several experts, of any kinds, share one reward. An array is a policy, as for
        `Expert.from_policy`. With None, only constraints say anything of the reward.
    features : {"states", "actions"}, array_like, mapping, DataFrame or Features
        ``"states"`` is a free reward per state, and ``"actions"`` one per state and action. An
        array has shape (S, k), which may be sparse, (S, A, k) or (S, A, S, k). A mapping names
        its features, each of shape (S,), (S, A) or (S, A, S), or a vectorised function of
        (state, action, next state) indices.
    horizon : int, optional
        The expert makes so many choices, and knows it. The policy is then of shape (T, S, A).
    memory : {0, 1}
        With 1, the model's states are (previous state, state), and a free reward is free in those.
    """

    run_class = Run

    def __init__(
        self,
        mdp: MDP,
        expert: Any,
        features: Any = "states",
        *,
        horizon: int | None = None,
        memory: int = 0,
    ) -> None:
        if not isinstance(mdp, MDP):
            raise InputError(f"mdp must be an MDP, not {type(mdp).__name__}: use MDP(P, discount).")
        if "state" in getattr(features, "columns", ()):
            from irl_cvx.tables import read_features

            features = read_features(features, mdp)
        if memory not in (0, 1):
            raise InputError(f"memory must be 0 or 1, not {memory!r}.")
        if memory:
            mdp = Remembering.of(base := mdp)
            features = mdp.lift_features(features)
        else:
            base = mdp
        if expert is None:
            expert = Expert(base, "nothing", np.zeros(base.n_pairs))
        experts = expert if isinstance(expert, list | tuple) else [expert]
        if not any(isinstance(each, Expert) for each in experts):
            experts = [expert]
        experts = [e if isinstance(e, Expert) else Expert.from_policy(base, e) for e in experts]
        experts = [each.on(mdp).within(horizon) for each in experts]
        basis = as_features(mdp, features)
        super().__init__([(_part_for(each), each, basis) for each in experts])

    @classmethod
    def from_parts(cls, sources: Sequence[Source]) -> Self:
        """A model of any parts, each given as (its class, its evidence, its features)."""
        model = cls.__new__(cls)
        Vocabulary.__init__(model, sources)
        return model

    def __reduce__(self) -> Any:
        return self.from_parts, ([(type(p), p.evidence, p.features) for p in self.parts],)

    def __repr__(self) -> str:
        evidence = ", ".join(str(part.evidence) for part in self.parts)
        return f"Model({self.mdp}, {evidence}, {self.features})"

    def equations_of(self, part: ExpertPart) -> ExpertValues:
        return ExpertValues(part)

    def expression(self, term: Any) -> cp.Expression:
        """A term's value as a cvxpy expression of this model.

        Constraints on the term's own variables come along into any problem that uses it. Other
        restrictions that the term would bring, such as ``ExpertOptimal()``, do not.
        """
        run = Run(self, term, whole=True)
        root = run.expand()
        for _, node in root.leaves():
            if not node.term.is_one_program:
                raise InputError(
                    f"{node.term} takes several rounds, so it is no single expression."
                )
        if root.expression is None:
            raise InputError(f"{run.objective} is a constraint, and has no value.")
        stated = (each for node in run.program.nodes.values() for each in node.constraints)
        own = [
            c for c in stated if any(v.name() not in ("weights", "values") for v in c.variables())
        ]
        if not own:
            return root.expression
        # A variable held at 0 carries the constraints into the problems that use the expression.
        is_nonneg = root.expression.is_nonneg()
        carrier = cp.Variable(
            nonneg=is_nonneg, nonpos=root.expression.is_nonpos() and not is_nonneg
        )
        return root.expression + self.define(carrier, carrier == 0, *own)


def _part_for(expert: Expert) -> type[Part]:
    timeless: dict[str, type[Part]] = {"preferences": PreferencePart, "nothing": EmptyPart}
    return timeless.get(expert.kind, ExpertPart if expert.horizon is None else HorizonPart)

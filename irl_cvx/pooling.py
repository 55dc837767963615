"""One set of weights for several MDPs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence.expert import Member
from irl_cvx.mdp.arrays import Indices, listing
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.model import Model
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.member_part import MemberPart, Membership
from irl_cvx.modeling.vocabulary import Source


def pool(models: Iterable[Model] | Mapping[Hashable, Model]) -> Model:
    """One model whose weights are shared by several, such as one per destination on a map.

    Its MDP is theirs side by side, as are a result's reward and policy. A state's label is
    ``(key, label)``, where the key is its model's position in the list or key in the mapping.
    Features are matched by name, free rewards and actions by label.

    Models with one discount, no horizon and one expert each, all given in the same way, become
    one expert, so any objective applies. In the start distribution, each counts by its number of
    trajectories, or else all count equally. Other models keep their own discounts and evidence,
    and take `Likelihood` and the objectives on margins.

    Parameters
    ----------
    models : sequence or mapping of Model
    """
    if not isinstance(models, Iterable):
        raise InputError(f"pool takes a list or mapping of models, not {type(models).__name__}.")
    keyed: dict[Any, Model] = dict(
        models.items() if isinstance(models, Mapping) else enumerate(models)
    )
    _require_same_features(keyed)
    parts = list(keyed.values())
    are_alike = _are_alike(parts)
    mdps = [model.mdp for model in parts]
    offsets = np.cumsum([0, *(mdp.n_states for mdp in mdps[:-1])])
    action_labels, actions = _union("action", [mdp.action_labels for mdp in mdps])
    pair_state = np.concatenate([mdp.pair_state + offsets[i] for i, mdp in enumerate(mdps)])
    pair_action = np.concatenate([actions[i][mdp.pair_action] for i, mdp in enumerate(mdps)])
    start = None
    if are_alike:
        shares = np.array([model.expert.n_units or 1 for model in parts], dtype=float)
        shares /= shares.sum()
        if not parts[0].expert.n_units or any(mdp.has_start for mdp in mdps):
            start = np.concatenate([shares[i] * m.expert.start for i, m in enumerate(parts)])
    union = MDP.from_pairs(
        pair_state,
        pair_action,
        sp.block_diag([mdp.continuing for mdp in mdps]),
        mdps[0].discount,
        ending=sp.block_diag([mdp.ending for mdp in mdps]),
        n_actions=len(action_labels),
        start=start,
        state_labels=[(key, s) for key, model in keyed.items() for s in model.mdp.state_labels],
        action_labels=action_labels,
    )
    order = np.lexsort((pair_action, pair_state))
    names, columns = _union("feature", [model.features.names for model in parts])
    widen = [sp.eye_array(len(names), format="csr")[positions] for positions in columns]
    on_states = all(model.features.on_states for model in parts)
    own = [model.features.matrix if on_states else model.features.per_pair for model in parts]
    matrix = sp.vstack([rows @ widen[i] for i, rows in enumerate(own)], format="csr")
    features = Features(
        union, matrix if on_states else matrix[order], on_states=on_states, names=names
    )

    if not are_alike:
        sources: list[Source] = []
        for i, (key, model) in enumerate(keyed.items()):
            given = model.features
            wide = Features(
                given.mdp, given.matrix @ widen[i], on_states=given.on_states, names=names
            )
            for part in model.parts:
                member = Membership(type(part), part.evidence, wide, key, offsets[i], actions[i])
                sources.append((MemberPart, member, features))
        return Model.from_parts(sources)
    members = [
        Member(model.expert, model.features, offsets[i], actions[i], widen[i], shares[i])
        for i, model in enumerate(parts)
    ]
    return Model(union, parts[0].expert.joined(union, members), features)


def _are_alike(models: Sequence[Model]) -> bool:
    """Whether their experts can become one."""
    if any([type(part) for part in model.parts] != [ExpertPart] for model in models):
        return False
    return len({(model.mdp.discount, model.expert.kind) for model in models}) == 1


def _require_same_features(models: Mapping[Hashable, Model]) -> None:
    if not models or not all(isinstance(m, Model) and m.mdp.has_table for m in models.values()):
        raise InputError("pool takes one or more models of MDPs with a transition table.")
    first_key, first = next(iter(models.items()))
    for key, model in models.items():
        odd = set(model.features.names) ^ set(first.features.names)
        if model.features.is_free and first.features.is_free:  # destinations lack some pairs
            odd = odd if model.features.on_states != first.features.on_states else set()
        if odd:
            raise InputError(
                f"Models {first_key!r} and {key!r} have different features: only one has "
                f"{listing(sorted(map(repr, odd)))}. Make them agree."
            )
        if any(isinstance(part, MemberPart) for part in model.parts):
            raise InputError(f"Model {key!r} is a pool of unlike models. Pool them all at once.")


def _union(kind: str, groups: Sequence[Labels]) -> tuple[Labels, list[Indices]]:
    """All the labels in order of first appearance, and where each group's stand among them."""
    positions = {label: i for i, label in enumerate(dict.fromkeys(chain(*groups)))}
    places = [np.fromiter(map(positions.get, group), np.intp) for group in groups]
    return Labels(kind, len(positions), positions), places

"""One set of weights for several MDPs, or for several groups of people."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.evidence.joint import Joint, JointFit
from irl_cvx.evidence.smooth import Fit, LogLikelihood
from irl_cvx.evidence.units import has_persons
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, listing, picking
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories
from irl_cvx.model import Model
from irl_cvx.modeling.needs import require
from irl_cvx.modeling.part import Membership
from irl_cvx.modeling.vocabulary import Source, Vocabulary
from irl_cvx.tables.people import Traits, read_traits

_MERGING = ("policy", "counts", "trajectories", "feature expectations")


def pool(models: Iterable[Model] | Mapping[Hashable, Model]) -> Model:
    """One model whose weights are shared by several, such as one per destination or per city.

    Its MDP is theirs side by side, as are a result's reward and policy. A state's label is
    ``(key, label)``, where the key is its model's position in the list or key in the mapping.
    Features are matched by name, free rewards and actions by label. Each model keeps its own
    discount, horizon and evidence.

    Log-likelihoods and returns add up, and margins stand one after another. Models with one
    discount, no horizon and one expert each, all given in the same way, become one expert who
    starts in any of them: by their numbers of trajectories, or else equally often. They stay
    apart if persons are known, and one label in several models is one person.

    Parameters
    ----------
    models : sequence or mapping of Model
    """
    if not isinstance(models, Iterable):
        raise InputError(f"pool takes a list or mapping of models, not {type(models).__name__}.")
    members = dict(models.items() if isinstance(models, Mapping) else enumerate(models))
    _require_same_features(members)
    whole = Pool(members, _union("feature", [m.features.names for m in members.values()])[0])
    experts = [part.evidence for part in whole.parts]
    is_each_alone = len(experts) == len(members) and not any(map(has_persons, experts))
    are_plain = all(each.kind in _MERGING and each.horizon is None for each in experts)
    if is_each_alone and are_plain and len({(e.kind, e.mdp.discount) for e in experts}) == 1:
        return _merged(whole)
    return whole


class Pool(Model):
    """The parts of several models, each of which knows its place among their states."""

    def __init__(self, models: dict[Any, Model], names: Labels) -> None:
        self.models, each = models, list(models.values())
        mdps = [model.mdp for model in each]
        offsets = np.cumsum([0, *(mdp.n_states for mdp in mdps[:-1])])
        action_labels, actions = _union("action", [mdp.action_labels for mdp in mdps])
        pair_state = np.concatenate([mdp.pair_state + offsets[i] for i, mdp in enumerate(mdps)])
        pair_action = np.concatenate([actions[i][mdp.pair_action] for i, mdp in enumerate(mdps)])
        union = MDP.from_pairs(
            pair_state,
            pair_action,
            sp.block_diag([mdp.continuing for mdp in mdps]),
            mdps[0].discount,
            ending=sp.block_diag([mdp.ending for mdp in mdps]),
            n_actions=len(action_labels),
            state_labels=[
                (key, s) for key, model in models.items() for s in model.mdp.state_labels
            ],
            action_labels=action_labels,
        )
        on_states = all(model.features.on_states for model in each)
        sources: list[Source] = []
        blocks = []
        for i, (key, model) in enumerate(models.items()):
            widen = self._own_weights(key, names)
            blocks.append((model.features.matrix if on_states else model.features.per_pair) @ widen)
            for part in model.parts:  # which may be in a pool already
                place = offsets[i] + part.offset, actions[i][part.actions]
                wide = part.features.transformed(methodcaller("dot", widen), names)
                member = Membership((key, part.key) if part.member else key, *place)
                evidence = part.evidence
                if evidence.kind == "feature expectations":
                    mu = evidence.feature_expectations(part.features) @ widen
                    evidence = replace(evidence, _mu=mu)
                sources.append((evidence, wide, member))
        matrix = sp.vstack(blocks, format="csr")
        matrix = matrix if on_states else matrix[np.lexsort((pair_action, pair_state))]
        Vocabulary.__init__(
            self, Features(union, matrix, on_states=on_states, names=names), sources
        )

    def _own_weights(self, key: Any, names: Labels) -> Sparse:
        """The matrix that takes the pool's weights to one model's."""
        own = map(names.position, self.models[key].features.names)
        return picking(np.fromiter(own, np.intp), len(names))

    @property
    def evidence(self) -> tuple[Any, ...]:
        return tuple(piece for model in self.models.values() for piece in model.evidence)

    def with_evidence(self, evidence: Sequence[Any]) -> Model:
        pieces, models = iter(evidence), {}
        for key, model in self.models.items():
            own = list(islice(pieces, len(model.evidence)))
            if any(piece is not None for piece in own):
                models[key] = model.with_evidence(own)
        return Pool(models, self.features.names)

    def __reduce__(self) -> Any:
        return Pool, (self.models, self.features.names)


class Effect(NamedTuple):
    """A difference in a feature's weight: for each unit of a trait, or for one of its words."""

    feature: int
    trait: int
    word: str | None

    def size(self, row: tuple[Any, ...]) -> float:
        return float(row[self.trait] if self.word is None else row[self.trait] == self.word)


def vary(model: Model, differences: Any, people: Any, n_jobs: int | None, options: Any) -> Model:
    """What `Model.vary` documents."""
    require(model, "table", "vary")
    given = differences.items() if isinstance(differences, Mapping) else ()
    wanted = [
        (model.features.names.position(feature), column)
        for feature, columns in given
        for column in (columns if isinstance(columns, list | tuple) else [columns])
    ]
    if not wanted:
        raise InputError("vary takes features and their columns, such as {'time': ['income']}.")
    traits = read_traits(people, list(dict.fromkeys(column for _, column in wanted)), **options)
    seen = {row for piece in model.evidence for row in traits.of(piece)}
    rows = [row for row in dict.fromkeys(traits.rows.values()) if row in seen]
    effects, designs = [], defaultdict[int, list[Any]](lambda: [np.ones(len(rows))])
    for feature, column in wanted:
        at = traits.columns.index(column)
        values = list(dict.fromkeys(row[at] for row in rows))
        for word in values[1:] or values if isinstance(values[0], str) else [None]:
            effects.append(Effect(feature, at, word))
            sizes, design = np.array(list(map(effects[-1].size, rows))), designs[feature]
            design.append(sizes / (np.abs(sizes).max() or 1.0))
            if np.linalg.matrix_rank(design) < len(design):
                why = "follows from the other columns" if values[1:] else "is the same for everyone"
                raise InputError(
                    f"The data cannot show {_named(model, traits, effects[-1])!r}: among the "
                    f"people seen, {column!r} {why}. Leave it out."
                )
    return Varied(model, traits, tuple(effects), frozenset(seen), n_jobs)


def _named(model: Model, traits: Traits, effect: Effect) -> str:
    name = f"{model.features.names[effect.feature]}:{traits.columns[effect.trait]}"
    return name if effect.word is None else f"{name}={effect.word}"


class Varied(Pool):
    """A pool of the groups of people with equal traits, each of which has its own ``w + W z``.

    `fitted` has the traits of the people for whom the effects were chosen.
    """

    def __init__(
        self,
        base: Model,
        traits: Traits,
        effects: tuple[Effect, ...],
        fitted: frozenset[tuple[Any, ...]],
        n_jobs: int | None,
    ) -> None:
        self.base, self._effects, self._n_jobs = base, effects, n_jobs
        self._settings, pieces = (traits, effects, fitted, n_jobs), base.evidence
        records = defaultdict[Any, list[list[int]]](lambda: [[] for _ in pieces])
        for at, piece in enumerate(pieces):
            for record, row in enumerate(traits.of(piece)):
                records[row][at].append(record)
        for at, column in enumerate(traits.columns):
            words = {row[at] for row in records if isinstance(row[at], str)}
            if new := sorted(words - {row[at] for row in fitted}):
                raise InputError(
                    f"Nobody in the fit had the {column!r} {listing(new)}, so that has no weight."
                )
        groups = {
            row: base.with_evidence(
                [p.select(np.array(r)) if r else None for p, r in zip(pieces, own, strict=True)]
            )
            for row, own in sorted(records.items())
        }
        names = [*base.features.names, *(_named(base, traits, effect) for effect in effects)]
        super().__init__(groups, Labels("feature", len(names), names))

    def _own_weights(self, key: Any, names: Labels) -> Sparse:
        k, effects = self.base.features.n_features, self._effects
        rows, sizes = [effect.feature for effect in effects], [e.size(key) for e in effects]
        matrix = sp.csr_array((sizes, (rows, range(len(effects)))), (k, len(effects)))
        return sp.hstack([sp.eye_array(k), matrix], format="csr")

    @cached_property
    def likelihood(self) -> LogLikelihood:
        require(self, "likelihood", "model.log_likelihood")
        return _Groups(self, self._n_jobs)

    @property
    def evidence(self) -> tuple[Any, ...]:
        return self.base.evidence

    def with_evidence(self, evidence: Sequence[Any]) -> Model:
        return Varied(self.base.with_evidence(evidence), *self._settings)

    def __reduce__(self) -> Any:
        return Varied, (self.base, *self._settings)

    def __repr__(self) -> str:
        return f"{self.base} in {len(self.models):,} groups, with {self.features}"


class _Groups(Joint):
    def __init__(self, model: Varied, n_jobs: int | None) -> None:
        super().__init__([part.likelihood for part in model.parts], model.joined_policy)
        self._base, self._n_jobs = model.base, n_jobs

    def guesses(self) -> list[Floats]:
        """Nobody differs."""
        return [np.pad(w, (0, len(self.sizes) - len(w))) for w in self._base.likelihood.guesses()]

    def at(self, weights: Floats, near: Any = None) -> Fit:
        if self._n_jobs in (None, 1):
            return super().at(weights, near)
        jobs = [(one, weights) for one in self.each]
        found = run_batch(_derivatives, jobs, title="groups", n_jobs=self._n_jobs, progress=False)
        fits: list[Any] = [_Sent(one, own) for one, own in zip(self.each, found, strict=True)]
        return JointFit(fits, self)


def _derivatives(likelihood: LogLikelihood, weights: Floats) -> dict[str, Any]:
    fit, names = likelihood.at(weights), "weights value gradient curvature information"
    return {name: getattr(fit, name) for name in names.split()}


class _Sent:
    """A fit whose derivatives came from a worker. Anything else is computed here, if asked for."""

    def __init__(self, likelihood: LogLikelihood, derivatives: dict[str, Any]) -> None:
        vars(self).update(derivatives, _of=likelihood, _fit=None)

    def __getattr__(self, name: str) -> Any:
        self._fit: Fit = self._fit or self._of.at(self.weights)
        return getattr(self._fit, name)


def _merged(whole: Pool) -> Model:
    """Its like experts as one, so that hundreds of destinations take one factorisation."""
    parts, union, experts = whole.parts, whole.mdp, [part.evidence for part in whole.parts]
    sizes = np.array([each.n_units or 1 for each in experts])
    shares = list(zip(sizes / sizes.sum(), parts, strict=True))
    if not experts[0].n_units or any(each.mdp.has_start for each in experts):
        union = union.replace(start=np.concatenate([s * p.evidence.start for s, p in shares]))
    if experts[0].kind == "trajectories":
        columns = [  # no action is -1, the appended entry
            (steps.lengths, steps.states + p.offset, np.append(p.actions, -1)[steps.actions], ended)
            for p in parts
            for steps, ended in [(p.evidence.trajectories, p.evidence.ended)]
        ]
        lengths, states, actions, ended = map(np.concatenate, zip(*columns, strict=True))
        steps = Trajectories(lengths, states, actions, ended)
        return Model(union, Expert.from_trajectories(union, steps), whole.features)
    if experts[0].has_actions:
        return Model(union, Expert(union, experts[0].kind, whole.total_counts), whole.features)
    mu = sum(share * p.evidence.feature_expectations(p.features) for share, p in shares)
    return Model(union, Expert.from_feature_expectations(union, mu), whole.features)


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


def _union(kind: str, groups: Sequence[Labels]) -> tuple[Labels, list[Indices]]:
    """All the labels in order of first appearance, and where each group's stand among them."""
    positions = {label: i for i, label in enumerate(dict.fromkeys(chain(*groups)))}
    places = [np.fromiter(map(positions.get, group), np.intp) for group in groups]
    return Labels(kind, len(positions), positions), places

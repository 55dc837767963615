"""Noticing the Gymnasium wrappers that make an environment differ from the one inside them."""

from typing import Any

from irl_cvx.mdp.arrays import warn

# These step the environment themselves, but only watch it or cut its episodes off.
_WATCHERS = frozenset(
    {
        "Autoreset",
        "HumanRendering",
        "Monitor",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
        "Wrapper",
    }
)
_OF_REWARDS = frozenset({"NormalizeReward", "RewardWrapper"})


def wrappers_of(env: Any, *, rewards: bool = False) -> list[str]:
    """The wrappers that may change the moves, or else those that change only the rewards."""
    names, core = [], getattr(env, "unwrapped", env)
    while env is not core and hasattr(env, "env"):
        definers = {
            next((kind.__name__ for kind in type(env).__mro__ if method in vars(kind)), "Wrapper")
            for method in ("step", "reset")
        } - _WATCHERS
        if definers and (definers <= _OF_REWARDS) == rewards:
            names.append(type(env).__name__)
        env = env.env
    return names


def warn_of_wrappers(env: Any, *, rewards: bool = False) -> None:
    """Warn if what is read from ``env.unwrapped`` may not be what `env` does."""
    names = wrappers_of(env, rewards=rewards)
    if not names:
        return
    changed, remedy = "observations, actions or rewards", "record its steps and use estimate_mdp"
    if rewards:
        changed, remedy = "rewards", "change the world's reward yourself"
    warn(
        f"The environment is wrapped in {', '.join(names)}, which may change its {changed}, and "
        f"it is read without that. Pass env.unwrapped if that is what you mean, or {remedy}."
    )

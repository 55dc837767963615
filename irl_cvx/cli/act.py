"""``irl-cvx act``."""


def act() -> None:
    raise NotImplementedError

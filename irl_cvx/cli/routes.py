"""``irl-cvx routes``."""


def routes() -> None:
    raise NotImplementedError

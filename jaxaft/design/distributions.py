"""Distributions by name."""

from jaxaft import core
from jaxaft.design import messages

_BY_NAME: dict[str, core.Distribution] = {
    "weibull": core.Weibull(),
    "lognormal": core.LogNormal(),
    "loglogistic": core.LogLogistic(),
    "exponential": core.Exponential(),
}


def find_distribution(dist: str | core.Distribution) -> core.Distribution:
    """Accept a distribution object, or a name in any case, with or without a hyphen."""
    if isinstance(dist, core.Distribution) and not isinstance(dist, type):
        return dist
    if isinstance(dist, str) and (name := dist.lower().replace("-", "")) in _BY_NAME:
        return _BY_NAME[name]
    raise ValueError(
        f"Unknown distribution {dist!r}. The choices are {messages.listing(_BY_NAME)}, "
        "or an object such as jaxaft.core.Weibull()."
    )

"""How often 95% intervals hold the truth, in seeded data sets of 300 rows and 4 terms."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import jaxaft

COEF = pd.Series([1.0, 0.5, -0.3, 0.0, 0.4], ["Intercept", "a", "b", "c", "d"])
NEW = pd.DataFrame({"a": [0.5], "b": [-0.5], "c": [1.0], "d": [1.0]})
# Each is T/exp(x'β) with σ = 0.5; the generalised gamma has Q = 0.5^0.5.
LAWS = {
    "weibull": stats.weibull_min(2),
    "lognormal": stats.lognorm(0.5),
    "loglogistic": stats.fisk(2),
    "gamma": stats.gamma(4, scale=1 / 4),
    "gengamma": stats.gengamma(2, 2**0.5, scale=2 ** -(0.5**0.5)),
}


def predictions(law: Any) -> dict[str, tuple[tuple[float, ...], float]]:
    """By method: its arguments, and the truth for `NEW`."""
    unit = np.exp(COEF["Intercept"] + NEW.iloc[0] @ COEF[1:])
    t = 5 / unit
    return {
        "survival": ((5,), law.sf(t)),
        "hazard": ((5,), law.pdf(t) / law.sf(t) / unit),
        "quantile": ((0.5,), unit * law.median()),
        "mean": ((), unit * law.mean()),
        "restricted_mean": ((5,), unit * law.expect(lambda u: min(u, t))),
        "remaining_life": ((5,), unit * law.expect(lambda u: u - t, lb=t, conditional=True)),
    }


def coverage(dist: str, data_sets: int) -> pd.Series:
    rng, truths, hits = np.random.default_rng(0), predictions(LAWS[dist]), []
    for _ in range(data_sets):
        x = np.column_stack([rng.normal(size=(300, 3)), rng.random(300) < 0.5])
        time = np.exp(COEF["Intercept"] + x @ COEF[1:]) * LAWS[dist].rvs(300, random_state=rng)
        limit = rng.exponential(10, 300)
        data = dict(zip(NEW, x.T, strict=True), time=np.minimum(time, limit), event=time <= limit)
        fit = jaxaft.fit("Surv(time, event) ~ .", data, dist=dist)
        lower, upper = fit.confint().to_numpy().T
        hits.append(list((lower <= COEF.to_numpy()) & (COEF.to_numpy() <= upper)))
        for name, (arguments, truth) in truths.items():
            interval = getattr(fit, f"predict_{name}")(NEW, *arguments, level=0.95)
            hits[-1].append(interval.lower.item() <= truth <= interval.upper.item())
    return pd.Series(np.mean(hits, axis=0), [*COEF.index, *truths])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dists", nargs="+", choices=LAWS, default=list(LAWS))
    parser.add_argument("--data-sets", type=int, default=4000)
    options = parser.parse_args()
    table = pd.DataFrame({dist: coverage(dist, options.data_sets) for dist in options.dists})
    print(table.round(4).to_string())

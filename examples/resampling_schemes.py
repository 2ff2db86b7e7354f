"""How often each resampling scheme keeps a term of pure noise, beside the rate in fresh data."""

import argparse
import math

import numpy as np
import pandas as pd
from scipy import stats

import jaxaft

ROWS = 300
SCHEMES = {
    "cases": {},
    "cases, by event": {"stratify": "event"},
    "clusters of 5 independent rows": {"cluster": np.arange(ROWS) // 5},
    "exponential weights": {"resample": "exponential"},
    "half of the rows, with replacement": {"resample_size": 0.5},
    "63% of the rows, without": {"resample": "subsample"},
}


def noise_inclusion(resamples: int) -> pd.DataFrame:
    """In Weibull data with three real terms and a quarter of the times censored."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 3))
    time, limit = np.exp(x @ [0.5, 0.5, 0.3]) * rng.exponential(size=ROWS), rng.exponential(4, ROWS)
    y, lambdas = jaxaft.Surv(np.minimum(time, limit), time <= limit), [2, math.log(ROWS)]
    shares = {"fresh data, in theory": stats.chi2.sf(lambdas, 1)}
    for name, options in SCHEMES.items():
        sel = jaxaft.select(y, x, bootstrap=resamples, noise=True, progress=False, **options)
        shares[name] = sel.inclusion(lambdas)["(noise)"].to_numpy()
    return pd.DataFrame(shares, ["AIC", "BIC"]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", type=int, default=20_000, help="the number of resamples")
    print(noise_inclusion(parser.parse_args().bootstrap).round(3).to_string())

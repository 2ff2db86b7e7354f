"""Times one workload in a fresh process, so that the first call compiles everything."""

import json
import resource
import statistics
import sys
import time

from workloads import FORMULA, WORKLOADS

import jaxaft

_WARM_SECONDS = 3


def main(name: str) -> None:
    workload = WORKLOADS[name]
    data = workload.make_data()
    seconds: list[float] = []
    while sum(seconds[1:]) < _WARM_SECONDS:
        start = time.perf_counter()
        sel = jaxaft.select(
            FORMULA, data, bootstrap=workload.bootstrap, search=workload.search, progress=False
        )
        sel.model_probabilities() if workload.bootstrap else sel.envelope
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {
        "cold": seconds[0],
        "warm": statistics.median(seconds[1:]),
        "megabytes": peak / 1e6 * (1 if sys.platform == "darwin" else 1024),
        "fits": sel.fits,
        "best_terms": sel.best_by_size["terms"].tolist(),
        "best_loss": sel.best_by_size["loss"].tolist(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1])

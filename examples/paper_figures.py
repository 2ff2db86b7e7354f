"""Five figures in the two layouts of Karami, Luo and Fung, from data simulated to their design.

They give neither σ nor their data, so the curves differ from theirs. The setting of each figure
is this example's choice. Their labels count the intercept as 1, so {1,4,5} is x3 + x4 here.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import jaxaft

TWO, ONE, ALL = [0.1, 0, 0, 0.9, 0.8], [0.1, 0, 0, 0.9, 0], [0.1, 1, 0.7, 0.9, 0.8]
# By figure: its kind, β, n and the share censored.
FIGURES = {
    1: ("curves", TWO, 30, 0.1),
    2: ("stability", TWO, 30, 0.1),
    3: ("stability", TWO, 30, 0.5),
    4: ("stability", ONE, 30, 0.1),
    5: ("stability", ALL, 30, 0.1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap", type=int, default=1000, help="the number of resamples")
    parser.add_argument("--scale", type=float, default=0.5, help="σ")
    parser.add_argument("--figures", type=int, nargs="+", choices=FIGURES, default=list(FIGURES))
    parser.add_argument("--output", type=Path, default="output", help="the figures' folder")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for number in options.figures:
        kind, coef, n, censored = FIGURES[number]
        scenario = jaxaft.Scenario(
            n, coef, scale=options.scale, censoring=censored, correlation=0.001
        )
        sel = jaxaft.select("Surv(time, event) ~ .", scenario.draw(), bootstrap=options.bootstrap)
        figure, path = sel.plot(kind), options.output / f"paper-figure-{number}.png"
        figure.suptitle(f"β = {tuple(coef)}, n = {n}, {censored:.0%} censored")
        figure.savefig(path, dpi=150)
        plt.close(figure)
        print(f"Saved {path}: the curve chooses {' + '.join(sel.model) or 'no term'}")


if __name__ == "__main__":
    main()

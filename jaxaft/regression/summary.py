"""A fit's table, for a terminal and for a notebook."""

import html
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from jaxaft.design import INTERCEPT, messages


def wald_table(coef: pd.Series, se: pd.Series, level: float) -> pd.DataFrame:
    # Imported here, so that `import jaxaft` does not wait for it.
    from scipy.special import ndtr

    if not 0 < level < 1:
        raise ValueError(f"level= lies between 0 and 1, such as 0.95, not {level!r}.")
    z, margin = coef / se, NormalDist().inv_cdf((1 + level) / 2) * se
    # The intercept's exponential is a time, not a ratio.
    slope = coef.where(coef.index != INTERCEPT)
    with np.errstate(over="ignore"):
        ratios = {
            "time_ratio": np.exp(slope),
            "lower": np.exp(slope - margin),
            "upper": np.exp(slope + margin),
        }
    return pd.DataFrame({"coef": coef, "se": se, "z": z, "p": 2 * ndtr(-z.abs()), **ratios})


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Print it, or take its `table`: coef, se, z, p, and time_ratio with its lower and upper."""

    heading: tuple[str, ...]
    table: pd.DataFrame
    level: float
    footing: tuple[str, ...]

    def __repr__(self) -> str:
        shown = self._shown()
        rows = [["", *shown.columns], *map(list, shown.itertuples())]
        blocks = (
            map(messages.wrap, self.heading),
            messages.align(rows),
            map(messages.wrap, self.footing),
        )
        return "\n\n".join("\n".join(block) for block in blocks)

    def _repr_html_(self) -> str:
        heading, footing = (
            f"<p>{'<br>'.join(map(html.escape, lines))}</p>"
            for lines in (self.heading, self.footing)
        )
        # The classes keep a notebook's MathJax off names that hold a dollar sign.
        content = heading + self._shown().to_html(border=0) + footing
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def _shown(self) -> pd.DataFrame:
        table, percent = self.table, f"{100 * self.level:g}%"
        # A ratio near 1, as for a column in small units, needs more digits to say anything.
        with np.errstate(divide="ignore"):
            digits = np.clip(1 - np.floor(np.log10(table["se"].fillna(1))), 3, 12).astype(int) + 1

        def ratios(column: str) -> list[str]:
            return [f"{value:#.{n}g}" for value, n in zip(table[column], digits, strict=True)]

        shown = pd.DataFrame(
            {
                "coef": table["coef"].map("{:#.4g}".format),
                "se": table["se"].map("{:#.4g}".format),
                "z": table["z"].map("{:.2f}".format),
                "p": table["p"].map(lambda p: "<0.0001" if p < 1e-4 else f"{p:.4f}"),
                "time ratio": ratios("time_ratio"),
                f"lower {percent}": ratios("lower"),
                f"upper {percent}": ratios("upper"),
            }
        ).replace("nan", "")
        return shown.assign(coef=shown["coef"].replace("", "NaN"))

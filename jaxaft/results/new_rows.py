"""Reads the rows and the points to predict at, and labels the predictions."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxaft import messages
from jaxaft.arrays import Flags, Floats
from jaxaft.core.likelihood import Data
from jaxaft.design import Design, Specification, Table, Tabular, columns, read_observed
from jaxaft.errors import FitWarning, without_rows

Values = pd.Series | pd.DataFrame


class Interval(NamedTuple):
    """A prediction and its confidence limits, all of one shape."""

    estimate: Values
    lower: Values
    upper: Values


class Points(NamedTuple):
    values: Floats
    labels: Any


NO_POINT = Points(np.ones(()), None)


class NewRows(NamedTuple):
    table: Table
    data: Data | None
    """Of the complete rows, if there are any."""
    complete: Flags

    @classmethod
    def read(
        cls, new: Tabular, spec: Specification, fitted: Design | None, *, with_times: bool = False
    ) -> Self:
        if new is not None:
            table = Table(new)
            return cls(table, *(read_observed(spec, table) if with_times else spec.read(table)))
        design = fitted or without_rows()
        return cls(Table(design.frame.to_pandas()), design.data, np.ones(spec.rows, bool))

    def survived(self, given: Any) -> Floats:
        """The complete rows' values of `given=`."""
        table = self.table
        if not isinstance(given, str) and np.ndim(given) == 0:
            given = np.full(len(table.labels), _days(given))
        name, column = table.beside(given, "given")
        times = _days(columns.plain_bound(name, column, table.labels))
        if (bad := (times < 0) | (times == np.inf)).any():
            raise ValueError(
                f"{name!r} is not a finite time of 0 or more in {messages.rows(table.labels[bad])}."
            )
        return times[self.complete]

    def predict(
        self,
        name: str,
        points: Points,
        has_limits: bool,
        evaluate: Callable[[Data], list[Floats]],
        is_determined: Callable[[Data], Flags],
    ) -> Any:
        """`evaluate` gives the (rows, points) estimates, and any limits."""
        labels, complete, count = self.table.labels, self.complete, np.size(points.values)
        results = [np.zeros((0, count))] * (3 if has_limits else 1)
        if self.data is not None:
            results = evaluate(self.data)
            if (lost := ~is_determined(self.data)).any():
                messages.warn(
                    f"The prediction is NaN in {messages.rows(labels[complete][lost])}. It depends "
                    "on a coefficient that has no finite estimate.",
                    FitWarning,
                )
                for values in results:
                    values[lost] = np.nan

        def labelled(values: Floats) -> Values:
            if not complete.all():
                values, known = np.full((len(labels), count), np.nan), values
                values[complete] = known
            if np.ndim(points.values) == 0:
                return pd.Series(values[:, 0], labels, name=name)
            return pd.DataFrame(values, labels, pd.Index(points.labels), copy=False)

        return Interval(*map(labelled, results)) if has_limits else labelled(results[0])


def read_points(given: ArrayLike, name: str, rule: str, is_valid: Any) -> Points:
    values = _days(given)
    if values.ndim > 1 or values.size == 0:
        raise ValueError(f"`{name}` takes a number or a list of them, not shape {values.shape}.")
    if not (valid := is_valid(values)).all():
        raise ValueError(
            f"`{name}` must be {rule}, not {messages.listing(np.asarray(given)[~valid])}."
        )
    return Points(values, np.array(given))


def read_times(times: ArrayLike) -> Points:
    return read_points(times, "times", "finite and not negative", lambda t: (t >= 0) & (t < np.inf))


def read_horizons(times: ArrayLike) -> Points:
    return read_points(times, "horizon", "positive and finite", lambda t: (t > 0) & (t < np.inf))


def read_probabilities(p: ArrayLike) -> Points:
    return read_points(p, "p", "between 0 and 1, such as 0.5", lambda p: (p > 0) & (p < 1))


def _days(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind in "mO" and pd.api.types.infer_dtype(array.ravel()).startswith("timedelta"):
        durations = pd.to_timedelta(array.ravel()).to_numpy().reshape(array.shape)
        return durations / np.timedelta64(1, "D")
    return np.asarray(array, float) if array.dtype.kind in "iufO" else np.full(array.shape, -1.0)

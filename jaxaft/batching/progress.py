"""The progress bar."""

from typing import Self

from tqdm.auto import tqdm

_SECONDS_BEFORE_SHOWING = 3
_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} data sets{postfix} [{elapsed}<{remaining}]"


class Progress:
    """Counts data sets and fits. With `show=None` the bar appears only if the work is long."""

    def __init__(self, data_sets: int, show: bool | None) -> None:
        self.fits = 0
        self._bar = tqdm(
            total=data_sets,
            bar_format=_FORMAT,
            disable=show is False,
            delay=0 if show else _SECONDS_BEFORE_SHOWING,
            miniters=0,
            smoothing=0,
            leave=False,
        )

    def advance(self, *, data_sets: int = 0, fits: int = 0) -> None:
        self.fits += fits
        self._bar.set_postfix_str(f"{self.fits:,} fits", refresh=False)
        self._bar.update(data_sets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._bar.close()

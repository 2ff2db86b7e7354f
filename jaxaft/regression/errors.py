"""What is raised when valid data give no ordinary estimate."""


class FitError(ValueError):
    """The model has no finite estimate on these data, or none was found."""


class FitWarning(UserWarning):
    """Part of a result could not be estimated. The rest stands."""

"""The failures that poolsmith expects, each with a message fit to show to a user."""


class PoolsmithError(Exception):
    """Base of every expected failure."""


class InvalidAttributeError(PoolsmithError):
    """An attribute that no pooling or reduce layer may have."""

    def __init__(self, attribute: str, problem: str) -> None:
        super().__init__(attribute, problem)
        self.attribute = attribute
        self.problem = problem

    def __str__(self) -> str:
        return f"attribute '{self.attribute}' {self.problem}"

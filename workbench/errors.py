"""The errors that users are meant to read. The command prints them as one line."""


class WorkbenchError(Exception):
    """Work stopped, for the reason that the message gives."""


class InputError(WorkbenchError, ValueError):
    """A setting, file or model that can't be used."""


class NonFiniteError(WorkbenchError, ArithmeticError):
    """A state, signal or score that is infinite or not a number."""

    @classmethod
    def at(cls, what: str, condition: str, layer: str, question: int) -> "NonFiniteError":
        return cls(f"{what} is not finite under condition {condition!r}, at {layer}, on question {question}")

"""The errors that users are meant to read. The command prints them as one line."""


class WorkbenchError(Exception):
    """Work stopped, for the reason that the message gives."""


class InputError(WorkbenchError, ValueError):
    """A setting, file or model that can't be used."""

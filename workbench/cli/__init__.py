"""The `uas` command: parsing and printing only. Nothing heavy is imported until a command runs."""

import sys
import warnings
from typing import Any

from workbench.cli.commands import app
from workbench.errors import WorkbenchError

_INTERRUPTED = 130


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="uas")
    except (WorkbenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            print("\ninterrupted; the same command resumes from what was saved", file=sys.stderr)
        raise


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)

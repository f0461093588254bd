"""What is derived from a run and written beside its tables."""

from pathlib import Path

from workbench.analysis import summary
from workbench.plots.tables import run_html
from workbench.results.files import write_csv, write_text
from workbench.results.run import Run


def write_report(run: Run, folder: str | Path) -> None:
    """Write `summary.csv` and `report.html`."""
    folder = Path(folder)
    write_csv(folder / "summary.csv", summary(run))
    write_text(folder / "report.html", '<!doctype html><meta charset="utf-8">' + run_html(run))

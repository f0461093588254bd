"""The one table that answers each kind of run's question."""

import pandas as pd

from workbench.analysis.scores import score_summary
from workbench.results.run import Run


def summary(run: Run) -> pd.DataFrame:
    """The run's results table, as in `summary.csv`."""
    return score_summary(run)

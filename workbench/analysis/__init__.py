"""Statistics. Each analysis takes a `Run` and returns a table; docs/analysis.md describes them."""

from workbench.analysis.summaries import summary

__all__ = ["summary"]

"""Figures, tables for display, and the report. A figure is returned, never shown."""

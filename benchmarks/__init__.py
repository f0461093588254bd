"""Measurements of the workbench, and the plain implementation that they compare it with."""

"""Directions, signals and scaling rules: plain values and tensor arithmetic, with no model in sight."""

"""Turning recipes into frozen values: on the reference set without labels, or on labelled answers."""

"""Runs: their tables, their folders, and resuming them."""

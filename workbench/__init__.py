"""A workbench for uncertainty-aware steering of language models."""

"""Draws a sketch of a definition or a run."""

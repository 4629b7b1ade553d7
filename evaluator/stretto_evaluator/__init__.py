"""Turns signals into committed steps."""

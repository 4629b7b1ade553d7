"""Hands tasks to workers, and takes their results."""

"""Runs as people look at them. No reading here grows with the size of a run."""

"""Carries the change log to its consumers, away from the path of any step."""

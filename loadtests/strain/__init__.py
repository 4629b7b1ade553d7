"""The load tests behind load.py. Each has `OPTIONS`, and a `run` that gives a report."""

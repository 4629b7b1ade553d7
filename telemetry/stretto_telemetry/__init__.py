"""Traces, metrics and structured logs. The engine imports only the hooks, which load no library."""

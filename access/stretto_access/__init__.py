"""Tokens, roles and TLS settings, for the router and the servers."""

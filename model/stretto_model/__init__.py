"""Definitions, validation, statuses, records and errors. No I/O happens here."""

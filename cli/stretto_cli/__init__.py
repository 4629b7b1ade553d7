"""The `stretto` command. Only this package picks adapters."""

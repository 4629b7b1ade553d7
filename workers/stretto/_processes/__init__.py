"""Task functions in child processes, which can be killed, limited, and use every core."""

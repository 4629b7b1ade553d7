"""Each use case once, with thin faces around them. Requests store and signal, never evaluate."""

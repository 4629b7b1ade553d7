"""One file for each kind of task: how it begins, and what ends it."""

"""The ports that the engine uses, and a subpackage of adapters for each backend."""

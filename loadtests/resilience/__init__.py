"""The parts of chaos.py and idle.py."""

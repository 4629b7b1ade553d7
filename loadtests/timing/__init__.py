"""The parts of features.py: the interfaces, the definitions, the data, and the table of cases."""

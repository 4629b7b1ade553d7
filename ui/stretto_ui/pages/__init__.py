"""A module for each page, or for each group of small ones."""

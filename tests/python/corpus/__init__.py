"""Graphs that the tests share, and what it means for two of them to be the same."""

"""Python's own objects: their names, their types' text and their nests. No torch is imported."""

"""Translation between torch's objects and the IR, both ways. Importing these imports torch."""

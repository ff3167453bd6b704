"""The commands of `python -m fxir`."""

"""The target, the splits and the leak checks of a table that has been read."""

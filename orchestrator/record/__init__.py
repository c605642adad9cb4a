"""The run folder and its append-only log. A run's state is the replay of that log."""

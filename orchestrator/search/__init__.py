"""Choosing a remedy, running it as a study, and judging the result."""

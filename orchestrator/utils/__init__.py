"""Helpers that know nothing of machine learning."""

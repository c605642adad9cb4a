"""The user's own estimator or training function, as a model family."""

"""The user's own estimator or training function, as a model family."""

from ngauto.models.user import fitted_estimator  # noqa: F401 - importing it registers the kinds that are stored

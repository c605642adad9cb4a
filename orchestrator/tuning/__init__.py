"""A round's hyperparameter search: the Optuna study, its sampler and its pruner."""

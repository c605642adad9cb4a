"""From typed tables to what models learn from: the target, the feature matrix, leak checks, and the splits.

`dataset` loads a run's rows, `holdout` seals the test rows, and `split` draws the cross-validation folds. `layout` says
how columns become a matrix, and `encoder` applies it to new rows.
"""

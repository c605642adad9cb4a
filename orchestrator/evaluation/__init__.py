"""Cross-validation, the out-of-fold predictions that it leaves, and judging a round by them."""

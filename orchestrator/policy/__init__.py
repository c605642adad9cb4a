"""Which remedy to run next. Pure functions, and one table of priors."""

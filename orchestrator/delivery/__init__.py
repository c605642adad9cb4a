"""The model that a run hands over: storing it, loading it, scoring it once, and fitting it again."""

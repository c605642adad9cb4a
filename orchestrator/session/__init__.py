"""One invocation of a run, the first or a resume: setting it up, its steps, and its end."""

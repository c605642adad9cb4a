"""What people read, in a terminal or a browser. It comes from the record and nothing else."""

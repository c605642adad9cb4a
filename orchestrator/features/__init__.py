"""Steps that change the rows or columns that a family sees. Each is fitted inside the training fold."""

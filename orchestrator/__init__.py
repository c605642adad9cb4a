"""ngauto."""

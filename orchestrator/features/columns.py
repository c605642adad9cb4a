"""The former home of `polynomial_terms`, until models/user imports it from polynomial.py."""

from ngauto.features.polynomial import polynomial_terms

__all__ = ["polynomial_terms"]

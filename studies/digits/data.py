"""The handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository)."""

from sklearn.datasets import load_digits


def digits():
    return load_digits(as_frame=True).frame

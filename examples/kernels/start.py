import numpy as np


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns a · b, where a is m×k and b is k×n."""
    return np.einsum("ik,kj->ij", a, b)

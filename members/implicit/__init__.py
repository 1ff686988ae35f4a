"""Factorizations that also learn from which items a user chose: NSVD1, NSVD2, SVD++ and timeSVD++."""

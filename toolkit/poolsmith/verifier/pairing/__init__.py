"""Which tensors and weights of A those of B stand for."""

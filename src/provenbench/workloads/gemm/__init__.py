"""C = A·Bᵀ, with A of M×K and B of N×K, all row-major."""

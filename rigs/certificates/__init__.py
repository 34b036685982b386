"""Linear plants, and trials of certificates and promises against the truth on them."""

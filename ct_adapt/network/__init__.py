"""The feed-forward network: evaluation, Lipschitz bound, training and import."""

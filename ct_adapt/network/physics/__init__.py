"""The efforts that an arm's rigid bodies and friction need, as a part of a model."""

"""What is done to a sample before it is believed: the clock, the outlier gate and wraps."""

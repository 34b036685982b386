"""The control loop around a certified controller: references, feed-forward and fallback."""

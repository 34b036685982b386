"""Accuracy and speed of training, and speed of import and export."""

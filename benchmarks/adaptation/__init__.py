"""The default law against tuned peers."""

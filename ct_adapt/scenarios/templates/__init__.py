"""The robot file and the trial that `ct-adapt init` writes."""

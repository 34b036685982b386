"""The update laws, a file for each."""

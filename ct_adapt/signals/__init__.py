"""Named, stamped signals out of messages, bags and CSV files."""

"""Files of rows, as columns of ids, numbers and classes."""

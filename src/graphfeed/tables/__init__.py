"""Users' files as columns of ids, numbers and classes, and the join of rows by id."""

"""Graph containers, marks, errors, and the memory and threads that everything else uses."""

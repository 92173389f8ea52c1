"""Users' edge lists and tables to a dataset folder, and back."""

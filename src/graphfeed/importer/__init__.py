"""From users' files and other libraries' folders to a dataset."""

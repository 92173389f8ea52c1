"""One adapter each for our graphs, DGL and PyG. Nothing else imports either framework."""

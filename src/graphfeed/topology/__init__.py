"""The whole graph in the form that samplers read, and the queries on it."""

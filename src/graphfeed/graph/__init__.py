"""The containers of a minibatch: graphs, blocks, their columns, ids and types."""

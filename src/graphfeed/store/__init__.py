"""The sample store. docs/store-format.md specifies what these modules read and write."""

"""From a relational database, in any form, to a dataset."""

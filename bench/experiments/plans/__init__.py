"""A module's docstring is its experiment's method, which --help and the report show."""

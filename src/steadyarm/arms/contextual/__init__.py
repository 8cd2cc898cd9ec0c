"""Arms whose rewards depend on a context, which each round draws from a table."""

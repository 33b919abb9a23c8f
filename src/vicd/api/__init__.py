"""The public functions, which put the parts together."""

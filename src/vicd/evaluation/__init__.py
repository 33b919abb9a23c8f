"""Choosing the pairs that count, and judging a circuit on them."""

"""How alike circuits are, across runs and across classes. Nothing here imports torch."""

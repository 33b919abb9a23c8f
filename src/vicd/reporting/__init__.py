"""The HTML page, drawn from results alone. Nothing here imports torch."""

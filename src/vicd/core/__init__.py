"""The graph, circuits, results and their file formats. Nothing here imports torch."""

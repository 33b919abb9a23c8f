"""One hook-free ViT, a converter for each library, and the segmenter."""

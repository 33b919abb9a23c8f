"""Photos, masks, inpainting, and the pairs that are made of them."""

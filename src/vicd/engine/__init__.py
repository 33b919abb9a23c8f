"""The only code that runs a model with its edges intervened on."""

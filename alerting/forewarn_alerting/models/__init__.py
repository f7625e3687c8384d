"""The built-in models, a folder each. interface.py says what a model is, and registry.py lists them."""

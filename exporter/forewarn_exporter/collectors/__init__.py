"""The collectors, one in each module. `base.py` is their interface, and `registry.py` lists them."""

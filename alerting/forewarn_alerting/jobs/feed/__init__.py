"""Following the exporters' event feeds into the store."""

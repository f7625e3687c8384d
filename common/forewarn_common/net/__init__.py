"""HTTP clients and servers, and who may call them."""

"""Ways to reach a host. Each runs the same shell functions there, so all give the same reply."""

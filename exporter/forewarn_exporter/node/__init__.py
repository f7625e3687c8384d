"""Working out which jobs run on a node, and what each uses."""

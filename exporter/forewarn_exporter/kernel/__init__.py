"""The kernel's log: reading its new lines, and recognising the events in them."""

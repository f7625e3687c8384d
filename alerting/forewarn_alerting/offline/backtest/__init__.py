"""What rules would have done on past series."""

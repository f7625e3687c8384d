"""What separates failed jobs from completed ones, as one page."""

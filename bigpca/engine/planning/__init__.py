"""What fits the budget: arithmetic on sizes, with no data read."""

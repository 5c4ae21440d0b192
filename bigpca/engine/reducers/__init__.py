"""What a pass makes of the rows. Solvers add reducers of their own."""

"""Control limits, the sample of rows that sets them, and drift."""

"""Where tasks run. Both backends hand the results back in the order of the tasks."""

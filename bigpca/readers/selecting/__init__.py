"""`--select`: which values of a coordinate or label meet a condition."""

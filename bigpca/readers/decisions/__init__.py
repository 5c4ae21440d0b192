"""What is decided for every format alike: which data, its values, its axes and its alignment."""

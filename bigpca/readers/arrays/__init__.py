"""Dense and sparse arrays as rows, whatever holds them."""

"""What `update` needs beyond adding rows: finding the new ones, and gates to keep faults out."""

"""Adding up the silos' changes, so that the coordinator need see only the sum."""

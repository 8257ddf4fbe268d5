"""What docker/e2e shows on real containers."""

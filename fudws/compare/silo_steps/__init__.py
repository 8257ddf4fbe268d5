"""What simulated silos do only in a comparison."""

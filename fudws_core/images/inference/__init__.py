"""Working out the description of a site that has none, and saying where that is in doubt."""

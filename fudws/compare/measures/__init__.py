"""From the silos' figures to measures with intervals."""

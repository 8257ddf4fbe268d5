"""How good a classifier is, in the figures that clinicians use."""

"""A silo's local training: its batches, its recipe, and the one loop."""

"""Unlearning methods, one to a file. `table.py` lists them."""

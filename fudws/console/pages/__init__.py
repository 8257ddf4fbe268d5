"""One file for each part of the console: its addresses, and what its templates are given."""

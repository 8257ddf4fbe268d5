"""`fudws compare`: its command, and its results as tables, CSV and a page."""

"""What `fudws compare` measures, and how. A deployed silo refuses every step here."""

"""The web pages of `fudws console`. docs/console.md describes them."""

"""Evidence of forgetting: membership tests and the verdict that follows from them."""

"""How well, and how soon, a trained model serves each site."""

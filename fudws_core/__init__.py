"""Settings, images, models, training, surgery and audit. Never imports Flower."""

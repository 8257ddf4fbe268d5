"""The ServerApp, its Strategy, and the workspace that it owns."""

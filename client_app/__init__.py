"""The ClientApp: a silo's policy, stored state and log."""

"""Networks: how they are named, built and started."""

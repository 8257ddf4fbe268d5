"""A stock Flower app: ImageFolder, DataLoader, float32, FedAvg with its evaluation round."""

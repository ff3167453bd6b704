"""TorchScript's IR, translated to a torch.fx graph."""

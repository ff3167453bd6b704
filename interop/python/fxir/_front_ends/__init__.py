"""The ways in: from a torch.fx graph, from a model and its inputs, and from TorchScript."""

"""What trainable priors share. These modules need PyTorch, from the extra `train`."""

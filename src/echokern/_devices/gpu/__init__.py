"""GPUs, through PyTorch. The same code runs on PyTorch's CPU device."""

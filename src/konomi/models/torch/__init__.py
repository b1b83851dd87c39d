"""Training with PyTorch. These modules load only when their model is fitted; serving needs none of them."""

"""Its groups need PyTorch, so only the stand-in for SGLang has any."""

# Empty if the PyTorch backend was not built.
TORCH_VERSION: str

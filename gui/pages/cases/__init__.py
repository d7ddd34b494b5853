"""The Cases page: the register and its forms."""

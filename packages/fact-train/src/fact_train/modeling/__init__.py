"""Tensor code that both model families use: layers, packing, devices and loading."""

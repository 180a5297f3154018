"""The tensor code that both model families use: layers, packing, devices and loading."""

from typing import Literal

#: The values of `--device`. They are here so that the settings can name them without torch.
Device = Literal["auto", "cpu", "cuda", "mps"]

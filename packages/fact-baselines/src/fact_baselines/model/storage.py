"""A network's files: the encoder as transformers saves it, and the heads beside it."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from fact_baselines.model.network import SpanNetwork
from fact_eval import FactError

HEADS = "heads.safetensors"


def save_network(network: SpanNetwork, folder: Path) -> None:
    """Write the weights. The folder also loads with transformers' `AutoModel`."""
    network.encoder.model.save_pretrained(folder)
    save_file(_heads(network), folder / HEADS)


def load_heads(network: SpanNetwork, folder: Path, *, strict: bool) -> None:
    """Load the saved heads whose names and shapes fit. With `strict`, all must be there."""
    try:
        saved = load_file(folder / HEADS)
    except (OSError, SafetensorError) as error:
        raise FactError(
            f"{folder / HEADS}: cannot be read ({error}). Copy the run again."
        ) from error
    wanted = _heads(network)
    fitting = {n: w for n, w in saved.items() if n in wanted and wanted[n].shape == w.shape}
    if strict and len(fitting) < len(wanted):
        raise FactError(f"{folder / HEADS}: not the heads of this run. Copy the run again.")
    network.load_state_dict(fitting, strict=False)


def _heads(network: SpanNetwork) -> dict[str, Tensor]:
    return {n: w for n, w in network.state_dict().items() if not n.startswith("encoder.")}

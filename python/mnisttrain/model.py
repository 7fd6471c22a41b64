"""A trained model, held as the bytes of its checkpoint."""

import base64
import importlib.util
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from .commands import Command, flag_texts, to_numpy


class Model:
    """In a notebook it shows its weights."""

    def __init__(self, checkpoint: bytes) -> None:
        self._checkpoint = checkpoint

    def _command(self, name: str, **flags: Any) -> Command:
        command = Command(name, flags.pop("gemm", None), flags)
        command.model.write_bytes(self._checkpoint)
        return command

    def _arrays(self) -> dict[str, np.ndarray]:
        start = 8 + int.from_bytes(self._checkpoint[:8], "little")
        values = np.frombuffer(self._checkpoint, "<f4", offset=start)
        return {
            name: values[slice(*(at // 4 for at in entry["data_offsets"]))]
            .reshape(entry["shape"])
            .copy()
            for name, entry in json.loads(self._checkpoint[8:start]).items()
            if name[0].isdigit()
        }

    def state_dict(self) -> dict[str, Any]:
        """For nn.Sequential(Linear, ReLU, ...): tensors if PyTorch is installed, else arrays."""
        if importlib.util.find_spec("torch") is None:
            return self._arrays()
        import torch

        return {name: torch.from_numpy(values) for name, values in self._arrays().items()}

    def predict(self, images: Any, **flags: Any) -> np.ndarray:
        """The class of each image. Takes one image, many, a data frame, or paths of files."""
        with self._command("predict", **flags) as command:
            inputs = images if isinstance(images, list | tuple) else [images]
            if hasattr(images, "to_csv") and images.ndim == 2:
                inputs = [command.file_of(images, "images")]
            elif not all(isinstance(item, str | os.PathLike) for item in inputs):
                inputs = [command.folder / "images.npy"]
                np.save(inputs[0], to_numpy(images))
            events = command.run([str(command.model), *map(os.fspath, inputs)])
        return np.array([event["label"] for event in events])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint, as --save does."""
        with self._command("weights") as command:
            _core.copy_checkpoint(command.model, path, "")

    def _repr_html_(self) -> str:
        with self._command("weights") as command:
            command.flags["out"] = str(command.folder)
            command.run([str(command.model)])
            pictures = [
                base64.b64encode(p.read_bytes()) for p in sorted(command.folder.glob("*.png"))
            ]
        return "".join(
            f'<img width="600" src="data:image/png;base64,{p.decode()}">' for p in pictures
        )


def _safetensors(state: Mapping[str, Any]) -> bytes:
    header, data = {}, bytearray()
    for name, tensor in state.items():
        values = to_numpy(tensor).astype("<f4")
        header[name] = {
            "dtype": "F32",
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + values.nbytes],
        }
        data += values.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def load(source: str | os.PathLike[str] | Mapping[str, Any], normalize: Any = None) -> Model:
    """Reads a checkpoint, a state dict, or a .pt file of one, which needs PyTorch.

    `normalize` is the (mean, std) of torchvision's Normalize, if the model was trained with it.
    """
    if not isinstance(source, Mapping) and Path(source).suffix in (".pt", ".pth"):
        import torch

        source = torch.load(source, map_location="cpu", weights_only=True)
    with Command("weights", None, {}) as command:
        if isinstance(source, Mapping):
            (command.folder / "state dict").write_bytes(_safetensors(source))
            source = command.folder / "state dict"
        flags = flag_texts("predict", {"normalize": normalize})
        _core.copy_checkpoint(source, command.model, flags.get("normalize", ""))
        return Model(command.model.read_bytes())

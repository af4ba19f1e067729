"""A trained network as ONNX bytes, in 8-bit integers: a quarter of the size, and two to three times as fast."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from samevoice.arrays import Floats
from samevoice.extractors.network import Network
from samevoice.training.neural.network import SpeakerNetwork

#: Enough of an example to show the range of each value.
EXAMPLE_FRAMES = 300


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: Sequence[Floats]) -> None:
        self._inputs = ({"frames": np.resize(each, (1, EXAMPLE_FRAMES, each.shape[1]))} for each in examples)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._inputs, None)


def exported(network: SpeakerNetwork, examples: Sequence[Floats]) -> Network:
    """`examples` are frames like those that it will meet."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the tracing exporter, which unlike the newer one needs no more packages
        traced, folded, small = (Path(folder) / f"{name}.onnx" for name in ("traced", "folded", "small"))
        torch.onnx.export(
            network,
            (torch.zeros(1, EXAMPLE_FRAMES, examples[0].shape[1]),),
            traced,
            input_names=["frames"],
            output_names=["embedding"],
            dynamic_axes={"frames": {1: "n_frames"}},
            opset_version=17,
            dynamo=False,
        )
        quantization.quant_pre_process(traced, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            small,
            _Examples(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "MatMul", "Gemm"],
            per_channel=True,
            reduce_range=True,  # with seven bits a weight, no sum saturates on a processor without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
        model = onnx.load(small)
    for node in model.graph.node:
        node.doc_string = ""  # a stack trace, with the paths of the machine that trained it
    return Network(np.frombuffer(model.SerializeToString(), np.uint8))

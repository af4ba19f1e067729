"""A trained network as ONNX bytes, with its weights in float16."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from samevoice.extractors.network import Network
from samevoice.training.neural.network import SpeakerNetwork

#: Smaller tensors, such as biases and shapes, keep their type.
LARGE = 4096


def exported(network: SpeakerNetwork, n_bands: int) -> Network:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the tracing exporter, which unlike the newer one needs no more packages
        torch.onnx.export(
            network,
            (torch.zeros(1, 200, n_bands),),
            file,  # type: ignore[arg-type, unused-ignore]
            input_names=["frames"],
            output_names=["embedding"],
            dynamic_axes={"frames": {1: "n_frames"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= LARGE:
            # The runtime widens these once, as it loads the model.
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    for node in model.graph.node:
        node.doc_string = ""  # a stack trace, with the paths of the machine that trained it
    return Network(np.frombuffer(model.SerializeToString(), np.uint8))

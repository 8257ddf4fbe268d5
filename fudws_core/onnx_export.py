"""An export for programs that have no PyTorch."""

import logging
import warnings

import numpy as np
import torch

from fudws_core.errors import FudwsError, missing_extra
from fudws_core.exported import Card, metadata_of
from fudws_core.models.build import build_model, example_inputs
from fudws_core.weights import unpack

INPUT, OUTPUT = "images", "logits"
TOLERANCE = 1e-3


def as_onnx(card: Card, blob: bytes) -> bytes:
    """From uint8 images of the model's size to logits. onnxruntime must agree with PyTorch."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401 - torch's exporter needs it
    except ModuleNotFoundError as error:
        raise FudwsError(missing_extra(error) or str(error)) from None

    network = build_model(card.blueprint)
    network.load_state_dict(unpack(blob))
    images = example_inputs(card.blueprint, 5).numpy()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (torch.from_numpy(images[:2]),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "count"},),
                verbose=False,
            )
        assert program is not None
        program.model.metadata_props.update(metadata_of(card))
        # They hold stack traces, with the paths of this machine.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        content = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        (logits,) = session.run([OUTPUT], {INPUT: images})
    except Exception as error:  # it traces the user's own code, and can fail in many ways
        raise FudwsError(
            f"'{card.blueprint.model}' cannot be turned into ONNX ({type(error).__name__}). "
            "Export to .safetensors instead."
        ) from error
    with torch.no_grad():
        expected = network(torch.from_numpy(images)).numpy()
    if logits.shape != expected.shape or not np.allclose(logits, expected, TOLERANCE, TOLERANCE):
        raise FudwsError(
            f"As ONNX, '{card.blueprint.model}' gives other answers than in PyTorch, so nothing "
            "was written. Export to .safetensors instead."
        )
    return content

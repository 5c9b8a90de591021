"""What computes behind the TensorRT double, on the pointers and the stream that it is given."""

import math
from types import SimpleNamespace

import numpy as np
import torch

from magnet.model.finding import find_model
from magnet.network.weights import load_network
from magnet.runtime.backends.graphs import open_graph


def through_onnxruntime(driver, spoil=lambda logits: logits):
    def load(graph):
        session = open_graph("onnxruntime", graph, "fp32", 2)

        def run(addresses, shape, stream):
            def at(name, shape, dtype):
                size = math.prod(shape) * np.dtype(dtype).itemsize
                return driver.memory(addresses[name], size).view(dtype).reshape(shape)

            def work():
                if "image" in addresses:
                    image, logits = (at(name, shape, np.float32) for name in ("image", "logits"))
                    logits[:] = spoil(session.infer(image))
                else:
                    outputs = session.outputs(at("frame", shape, np.uint8))
                    for name, value in zip(
                        ("mask", "flags", "logits", "facts"), outputs, strict=True
                    ):
                        at(name, value.shape, value.dtype)[:] = value

            driver.enqueue(stream, work)

        return run

    return load


def through_torch_on_the_gpu(name):
    def load(graph):
        network = load_network(find_model(name).weights)[0].cuda()
        torch.cuda.synchronize()

        def at(address, shape):
            layout = {"shape": shape, "typestr": "<f4", "data": (address, False), "version": 2}
            return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device="cuda")

        @torch.no_grad()
        def run(addresses, shape, stream):
            source, target = addresses["image"], addresses["logits"]
            with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
                at(target, shape).copy_(network(at(source, shape)))

        return run

    return load

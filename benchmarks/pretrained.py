"""Two pretrained networks, in unified and in PyTorch. `run.py` calls this, and reads the last line.

The weights are downloaded by name on the first run. Each model is written twice, as a user of
either library would write it: PyTorch gets its fused functions, and the better of its two layouts.
"""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

GPT, RESNET = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"
_LAYERS, _HEADS = 6, 12
_RATE, _DECAYS, _EPSILON = 1e-5, (0.9, 0.999), 1e-8
_TIMED_CALLS = 5
# Of a larger gradient, this many evenly spaced elements are compared.
_MOST_COMPARED = 100_000

Arrays = Mapping[str, Any]


class Model(NamedTuple):
    """One library's form of a task."""

    #: What is timed. It gives the loss.
    step: Callable[[], Any]
    #: The gradient at the parameters as they are now, in PyTorch's layout.
    gradient: Callable[[], Arrays]


def _weights(name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array of floats in turn, so that loading does not set the peak of memory."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    path = hf_hub_download(name, "model.safetensors")
    with safe_open(path, "numpy") as file:
        keys = [key for key in file.offset_keys() if not key.endswith((".attn.bias", "_tracked"))]
    for key in keys:
        with safe_open(path, "numpy") as file:
            yield key.removeprefix("transformer."), file.get_tensor(key)


def _tokens(batch: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Random tokens, and the one that follows each."""
    tokens = np.random.default_rng(0).integers(50_257, size=(batch, length + 1))
    return tokens[:, :-1].copy(), tokens[:, 1:].copy()


def _images(batch: int) -> tuple[np.ndarray, np.ndarray]:
    """Random images with their channels last, and labels."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((batch, 224, 224, 3), np.float32), rng.integers(1000, size=batch)


def _blocks() -> Iterator[tuple[str, int]]:
    """The name and stride of each residual block."""
    for layer in range(1, 5):
        yield f"layer{layer}.0.", 1 if layer == 1 else 2
        yield f"layer{layer}.1.", 1


def unified_gpt(batch: int, length: int) -> Model:
    """An Adam step of distilgpt2."""
    import unified as un

    def loss(p: Arrays, tokens: Any, targets: Any) -> Any:
        def dense(x: Any, name: str) -> Any:
            return x @ p[f"{name}.weight"] + p[f"{name}.bias"]

        def norm(x: Any, name: str) -> Any:
            return un.nn.layer_norm(x, p[f"{name}.weight"], p[f"{name}.bias"])

        x = p["wte.weight"][tokens] + p["wpe.weight"][:length]
        is_seen = np.tri(length, dtype=bool)
        for i in range(_LAYERS):
            joined = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            q, k, v = joined.reshape(batch, length, 3, _HEADS, -1).transpose(2, 0, 3, 1, 4)
            scores = un.where(is_seen, q @ k.mT * q.shape[-1] ** -0.5, -np.inf)
            heads = (un.nn.softmax(scores) @ v).transpose(0, 2, 1, 3)
            x = x + dense(heads.reshape(x.shape), f"h.{i}.attn.c_proj")
            hidden = dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            x = x + dense(un.nn.gelu(hidden, approximate=True), f"h.{i}.mlp.c_proj")
        logits = norm(x, "ln_f") @ p["wte.weight"].T
        return un.mean(un.nn.sparse_softmax_cross_entropy(logits, targets))

    parameters = {name: un.Variable(x) for name, x in _weights(GPT)}
    means, squares = (un.tree.map(un.zeros_like, parameters) for _ in range(2))
    count, data = un.zeros((), dtype=un.float32), _tokens(batch, length)

    @un.function
    def step(tokens: Any, targets: Any) -> Any:
        value, gradient = un.value_and_grad(loss)(parameters, tokens, targets)
        count[...] += 1
        first, second = _DECAYS
        rate, correction = _RATE / (1 - first**count), 1 / (1 - second**count)
        for name, g in gradient.items():
            mean, square = means[name], squares[name]
            mean[...] = first * mean + (1 - first) * g
            square[...] = second * square + (1 - second) * g * g
            parameters[name].assign_sub(rate * mean / (un.sqrt(square * correction) + _EPSILON))
        return value

    return Model(lambda: step(*data), lambda: un.function(un.grad(loss))(parameters, *data))


def torch_gpt(batch: int, length: int) -> Model:
    """The same, with fused attention and fused Adam."""
    import torch
    from torch.nn import functional

    p = {name: torch.from_numpy(x).requires_grad_() for name, x in _weights(GPT)}
    tokens, targets = map(torch.from_numpy, _tokens(batch, length))

    def dense(x: Any, name: str) -> Any:
        return torch.addmm(p[f"{name}.bias"], x, p[f"{name}.weight"])

    def norm(x: Any, name: str) -> Any:
        return functional.layer_norm(x, x.shape[-1:], p[f"{name}.weight"], p[f"{name}.bias"])

    def loss() -> Any:
        x = (functional.embedding(tokens, p["wte.weight"]) + p["wpe.weight"][:length]).flatten(0, 1)
        for i in range(_LAYERS):
            joined = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            q, k, v = joined.view(batch, length, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
            heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + dense(heads.transpose(1, 2).reshape(x.shape), f"h.{i}.attn.c_proj")
            hidden = dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            x = x + dense(functional.gelu(hidden, approximate="tanh"), f"h.{i}.mlp.c_proj")
        logits = functional.linear(norm(x, "ln_f"), p["wte.weight"])
        return functional.cross_entropy(logits, targets.flatten())

    optimiser = torch.optim.Adam(p.values(), _RATE, _DECAYS, _EPSILON, fused=True)

    def step() -> Any:
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        return value.detach()

    return Model(
        step, lambda: dict(zip(p, torch.autograd.grad(loss(), [*p.values()]), strict=True))
    )


def unified_resnet(batch: int) -> Model:
    """The loss and gradient of ResNet-18 in training, with its running statistics updated."""
    import unified as un

    arrays = {k: x.transpose(2, 3, 1, 0).copy() if x.ndim == 4 else x for k, x in _weights(RESNET)}
    running = {name: un.asarray(x) for name, x in arrays.items() if "running" in name}
    parameters = {name: un.asarray(x) for name, x in arrays.items() if name not in running}

    def loss(p: Arrays, images: Any, labels: Any) -> Any:
        def layer(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
            w = p[f"{conv}.weight"]
            return un.nn.batch_norm(
                un.nn.conv2d(x, w, stride=stride, padding=len(w) // 2),
                p[f"{norm}.weight"],
                p[f"{norm}.bias"],
                training=True,
                running_mean=running[f"{norm}.running_mean"],
                running_var=running[f"{norm}.running_var"],
            )

        x = un.nn.max_pool2d(un.nn.relu(layer(images, "conv1", "bn1", 2)), 3, stride=2, padding=1)
        for block, stride in _blocks():
            y = un.nn.relu(layer(x, f"{block}conv1", f"{block}bn1", stride))
            if stride > 1:
                x = layer(x, f"{block}downsample.0", f"{block}downsample.1", stride)
            x = un.nn.relu(x + layer(y, f"{block}conv2", f"{block}bn2"))
        logits = x.mean((1, 2)) @ p["fc.weight"].T + p["fc.bias"]
        return un.mean(un.nn.sparse_softmax_cross_entropy(logits, labels))

    both, data = un.function(un.value_and_grad(loss)), [*map(un.asarray, _images(batch))]

    def gradient() -> Arrays:
        found = both(parameters, *data)[1]
        return {name: g.transpose(3, 2, 0, 1) if g.ndim == 4 else g for name, g in found.items()}

    return Model(lambda: both(parameters, *data)[0], gradient)


def torch_resnet(batch: int, *, channels_last: bool) -> Model:
    """The same, in one of PyTorch's layouts."""
    import torch
    from torch.nn import functional

    def laid_out(x: Any) -> Any:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        return x.contiguous(memory_format=layout) if x.ndim == 4 else x

    tensors = {name: laid_out(torch.from_numpy(x)) for name, x in _weights(RESNET)}
    p = {name: x.requires_grad_() for name, x in tensors.items() if "running" not in name}
    pixels, labels = map(torch.from_numpy, _images(batch))
    images = laid_out(pixels.permute(0, 3, 1, 2))

    def layer(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        w = p[f"{conv}.weight"]
        y = functional.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(y, *(tensors[f"{norm}.{x}"] for x in names), training=True)

    def both() -> tuple[Any, Arrays]:
        x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for block, stride in _blocks():
            y = layer(x, f"{block}conv1", f"{block}bn1", stride).relu_()
            if stride > 1:
                x = layer(x, f"{block}downsample.0", f"{block}downsample.1", stride)
            x = layer(y, f"{block}conv2", f"{block}bn2").add_(x).relu_()
        logits = functional.linear(x.mean((2, 3)), p["fc.weight"], p["fc.bias"])
        loss = functional.cross_entropy(logits, labels)
        return loss.detach(), dict(zip(p, torch.autograd.grad(loss, [*p.values()]), strict=True))

    return Model(lambda: both()[0], lambda: both()[1])


class Task(NamedTuple):
    """A row of the table."""

    #: By library. PyTorch may have several forms, of which the fastest counts.
    models: Mapping[str, Callable[[], Model]]
    #: The speed-up to reach, and whether that has to be in no more memory.
    target: float
    bounds_memory: bool
    #: How far a parameter's gradient may be from PyTorch's, as a share of its norm.
    tolerance: float


def _gpt_task(*sizes: int) -> Task:
    models = {"unified": lambda: unified_gpt(*sizes), "torch": lambda: torch_gpt(*sizes)}
    return Task(models, 1.5, bounds_memory=True, tolerance=1e-3)


TASKS = {
    "distilgpt2-2x64": _gpt_task(2, 64),
    "distilgpt2-16x8": _gpt_task(16, 8),
    "resnet18": Task(
        {
            "unified": lambda: unified_resnet(8),
            "torch": lambda: torch_resnet(8, channels_last=False),
            "torch-channels-last": lambda: torch_resnet(8, channels_last=True),
        },
        1.3,
        bounds_memory=False,
        tolerance=1e-3,
    ),
}


def timed(task: str, library: str) -> dict[str, Any]:
    """The times of a task's steps, its peak of memory, and the loss at each step."""
    model, seconds, losses = TASKS[task].models[library](), [], []
    for _ in range(2 + _TIMED_CALLS):
        start = time.perf_counter()
        losses.append(float(model.step()))
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    steady = statistics.median(seconds[2:])
    return {"first": seconds[0], "seconds": steady, "peak": peak, "losses": losses}


def save_gradient(task: str, library: str, path: str) -> None:
    """Write a sample of each parameter's gradient, at the pretrained weights."""
    gradient = {
        k: np.ravel(np.asarray(g)) for k, g in TASKS[task].models[library]().gradient().items()
    }
    np.savez(path, **{k: g[:: g.size // _MOST_COMPARED | 1] for k, g in gradient.items()})


def largest_difference(one: Path, other: Path) -> float:
    """Of two saved gradients: the largest relative difference in norm, over the parameters."""
    with np.load(one) as found, np.load(other) as expected:
        errors = [np.linalg.norm(found[k] - g) / np.linalg.norm(g) for k, g in expected.items()]
    return float(np.max(errors))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

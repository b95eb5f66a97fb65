"""Each contestant builds a model and returns a function that trains one shuffled epoch.

That function returns the epoch's mean loss, so a contestant that does not learn is seen.
Peers get their fastest ordinary form: data already on the device, no data loader, fused
optimizers, and no host synchronisation inside the epoch.
"""

from collections.abc import Callable

import numpy as np
from transformer import transformer
from workloads import Epoch, Workload


def build(nn, w: Workload):
    """The network, from minnn's ``nn`` or PyTorch's."""
    if w.takes_text:
        return transformer(nn, *w.layers[0][1:])
    return nn.Sequential(*(getattr(nn, kind)(*args) for kind, *args in w.layers))


def minnn_model(w: Workload, device: str):
    import minnn
    from minnn import nn, optim

    minnn.manual_seed(0)
    model = build(nn, w).to_device(device)
    if w.optimizer == "sgd":
        return model, optim.SGD(model.parameters(), lr=w.lr, momentum=0.9)
    return model, optim.Adam(model.parameters(), lr=w.lr)


def minnn_fit(w: Workload, x: np.ndarray, y: np.ndarray, device: str) -> Epoch:
    import minnn

    model, optimizer = minnn_model(w, device)
    data = minnn.Tensor(x).to_device(device), minnn.Tensor(y).to_device(device)

    def epoch() -> float:
        history = minnn.fit(
            model, *data, loss=minnn.nn.CrossEntropyLoss(), optimizer=optimizer,
            epochs=1, batch_size=w.batch_size, progress=False, replay=w.takes_text or None,
        )  # fmt: skip
        return history.loss[-1]

    return epoch


def minnn_loop(w: Workload, x: np.ndarray, y: np.ndarray, device: str) -> Epoch:
    """The loop that a student writes by hand."""
    import minnn

    model, optimizer = minnn_model(w, device)
    data = minnn.Tensor(x).to_device(device), minnn.Tensor(y).to_device(device)
    criterion = minnn.nn.CrossEntropyLoss()

    def epoch() -> float:
        losses = []
        for inputs, labels in minnn.data.batches(*data, batch_size=w.batch_size, shuffle=True):
            optimizer.zero_grad()
            loss = criterion(model(inputs), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return float(np.mean([loss.item() for loss in losses]))

    return epoch


def torch_epoch(w: Workload, x: np.ndarray, y: np.ndarray, device: str, mode: str) -> Epoch:
    import torch
    from torch import nn

    torch.manual_seed(0)
    if mode == "one-thread":
        torch.set_num_threads(1)
    model = build(nn, w).to(device)
    if mode != "plain" and w.takes_images:
        model = model.to(memory_format=torch.channels_last)
    options = {} if mode == "plain" else {"fused": True}
    if w.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), lr=w.lr, momentum=0.9, **options)
    else:
        optimizer = torch.optim.Adam(
            model.parameters(), w.lr, capturable=mode == "graph", **options
        )
    inputs, labels = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)

    def loss_of(rows):
        return nn.functional.cross_entropy(model(inputs[rows]), labels[rows])

    if mode == "compile":
        loss_of = torch.compile(loss_of, dynamic=False)

    def step(rows):
        optimizer.zero_grad()
        loss = loss_of(rows)
        loss.backward()
        optimizer.step()
        return loss.detach()

    if mode == "graph":
        step = as_cuda_graph(step, torch.arange(w.batch_size, device=device))

    def epoch() -> float:
        order = torch.randperm(len(x), device=device).split(w.batch_size)
        return torch.stack([step(rows) for rows in order]).mean().item()

    return epoch


def as_cuda_graph(step: Callable, captured_rows) -> Callable:
    """Capture a PyTorch step once and return a function that replays it on new rows."""
    import torch

    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            step(captured_rows)
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(captured_rows)

    def replay(rows):
        captured_rows.copy_(rows)
        graph.replay()
        return loss.clone()

    return replay


def jax_epoch(w: Workload, x: np.ndarray, y: np.ndarray, device: str, scan: bool) -> Epoch:
    import jax

    jax.config.update("jax_platforms", device)
    import jax.numpy as jnp

    rng = np.random.default_rng(0)

    def initial(kind: str, *args: int):
        if kind not in ("Linear", "Conv2d"):
            return ()
        shape = args if kind == "Linear" else (args[2], args[2], args[0], args[1])
        bound = np.prod(shape[:-1]) ** -0.5
        return tuple(jnp.float32(rng.uniform(-bound, bound, s)) for s in (shape, shape[-1:]))

    def loss_of(params, h, labels):
        for (kind, *args), p in zip(w.layers, params, strict=True):
            if kind == "Linear":
                h = h @ p[0] + p[1]
            elif kind == "Conv2d":
                layout, padding = ("NHWC", "HWIO", "NHWC"), [(args[4], args[4])] * 2
                h = (
                    jax.lax.conv_general_dilated(h, p[0], (1, 1), padding, None, None, layout)
                    + p[1]
                )
            elif kind == "MaxPool2d":
                h = jax.lax.reduce_window(
                    h, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
                )
            else:
                h = jax.nn.relu(h) if kind == "ReLU" else h.reshape(len(h), -1)
        return -jnp.take_along_axis(jax.nn.log_softmax(h), labels[:, None], 1).mean()

    def step(state, rows, inputs, labels):
        params, m, v, t = state
        loss, grads = jax.value_and_grad(loss_of)(params, inputs[rows], labels[rows])
        each = jax.tree.map
        if w.optimizer == "sgd":
            m = each(lambda m, g: 0.9 * m + g, m, grads)
            return (each(lambda p, m: p - w.lr * m, params, m), m, v, t), loss
        t += 1
        m = each(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = each(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
        rate, scale = w.lr / (1 - 0.9**t), 1 / (1 - 0.999**t)
        params = each(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + 1e-8), params, m, v)
        return (params, m, v, t), loss

    def steps(state, order, inputs, labels):
        return jax.lax.scan(lambda s, rows: step(s, rows, inputs, labels), state, order)

    params = [initial(*layer) for layer in w.layers]
    state = (params, *(jax.tree.map(jnp.zeros_like, params) for _ in "mv"), jnp.float32(0))
    data = jnp.asarray(x.transpose(0, 2, 3, 1) if w.takes_images else x), jnp.int32(y)
    run = jax.jit(steps if scan else step, donate_argnums=0)

    def epoch() -> float:
        nonlocal state
        order = rng.permutation(len(x)).astype(np.int32).reshape(-1, w.batch_size)
        losses = []
        for rows in [order] if scan else order:
            state, loss = run(state, rows, *data)
            losses.append(loss)
        return float(np.mean(jax.device_get(losses)))

    return epoch


#: The device of minnn's that races on each kind of processor.
COMPILED = {"cpu": "jit", "cuda": "cuda"}
CONTESTANTS: dict[str, Callable[..., Epoch]] = {
    "minnn-fit": lambda w, x, y, device: minnn_fit(w, x, y, COMPILED[device]),
    "minnn-loop": lambda w, x, y, device: minnn_loop(w, x, y, COMPILED[device]),
    "minnn-numpy": lambda w, x, y, _: minnn_fit(w, x, y, "cpu"),
    "torch": lambda *a: torch_epoch(*a, "plain"),
    "torch-tuned": lambda *a: torch_epoch(*a, "tuned"),
    "torch-1-thread": lambda *a: torch_epoch(*a, "one-thread"),
    "torch-compile": lambda *a: torch_epoch(*a, "compile"),
    "torch-graph": lambda *a: torch_epoch(*a, "graph"),
    "jax-jit": lambda *a: jax_epoch(*a, scan=False),
    "jax-scan": lambda *a: jax_epoch(*a, scan=True),
}
ON_A_CPU = [name for name in CONTESTANTS if name != "torch-graph"]
ON_A_GPU = ["minnn-fit", "minnn-loop", "torch", "torch-tuned", "torch-graph", "jax-jit", "jax-scan"]

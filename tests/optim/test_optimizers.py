"""The optimizers, against PyTorch's."""

import numpy as np
import pytest
from op_table import Draw, assert_close, read

import minnn
from minnn import Tensor, optim

VARIANTS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.3}),
    ("SGD", {"lr": 0.05, "momentum": 0.9}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.2}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.2}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "momentum": 0.5, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.8, "eps": 0.01, "weight_decay": 0.1}),
]
variants = pytest.mark.parametrize(("name", "settings"), VARIANTS, ids=str)


def follow_pytorch(torch, name, settings, weights, steps=20, resting=lambda step, position: False):
    """Descend a bowl whose lowest point moves at every step."""
    draw = Draw.seeded(0)
    twins = [torch.tensor(read(w), dtype=torch.float64, requires_grad=True) for w in weights]
    for weight in weights:
        weight.requires_grad = True
    optimizer = getattr(optim, name)(weights, **settings)
    twin_optimizer = getattr(torch.optim, name)(twins, **settings)
    for step in range(steps):
        optimizer.zero_grad()
        twin_optimizer.zero_grad()
        for position, (weight, twin) in enumerate(zip(weights, twins, strict=True)):
            if not resting(step, position):
                target = draw.floats(weight.shape, 3, 5)
                ((weight - Tensor(target, weight.dtype, weight.device)) ** 2).sum().backward()
                ((twin - torch.tensor(target)) ** 2).sum().backward()
        optimizer.step()
        twin_optimizer.step()
        for weight, twin in zip(weights, twins, strict=True):
            assert_close(weight, twin.detach())
    assert optimizer.steps == steps


@variants
def test_twenty_steps_follow_pytorchs(torch, device, name, settings):
    weights = [minnn.normal((3, 5), device=device).T.detach(), minnn.normal((), device=device)]
    follow_pytorch(torch, name, settings, weights)


def test_adams_first_steps_lose_no_digits(device):
    """With a steady gradient each step is lr, although 1 - beta2**t is a small difference."""
    weight = minnn.zeros(3, device=device, requires_grad=True)
    optimizer = optim.Adam([weight], lr=1)
    for _ in range(8):
        optimizer.zero_grad()
        with minnn.no_grad():
            weight.fill(0)
        weight.sum().backward()
        optimizer.step()
        np.testing.assert_allclose(read(weight), -1, rtol=1e-6)


@variants
def test_a_parameter_without_a_gradient_rests_as_in_pytorch(torch, name, settings):
    weights = [minnn.normal(3, dtype="float64"), minnn.normal(2, dtype="float64"), minnn.normal(4)]
    follow_pytorch(torch, name, settings, weights, 120, lambda step, at: at == 1 and step % 3 < 2)


@variants
def test_large_parameters_in_every_memory_order_follow_pytorchs(torch, name, settings):
    weights = [
        minnn.normal((301, 457)),
        minnn.normal((457, 301)).T.detach(),
        minnn.transpose(minnn.normal((3, 5, 90, 100)), (3, 1, 0, 2)).detach(),
        minnn.normal(140_001),
    ]
    follow_pytorch(torch, name, settings, weights, steps=3)


@variants
def test_a_step_leaves_the_gradient_and_earlier_values_alone(name, settings):
    weight = Tensor([1, 2], requires_grad=True)
    optimizer, kept = getattr(optim, name)([weight], **settings), []
    for _ in range(3):
        optimizer.zero_grad()
        assert weight.grad is None
        (weight * weight).sum().backward()
        seen = [weight.detach(), weight.grad, *optimizer.state_dict().values()]
        kept += [(tensor, read(tensor)) for tensor in seen]
        optimizer.step()
    for tensor, before in kept:
        np.testing.assert_array_equal(read(tensor), before)


def test_the_rate_can_be_set_between_steps(device):
    weight = minnn.zeros(1, device=device, requires_grad=True)
    optimizer = optim.SGD([weight], lr=1)
    for optimizer.lr in (1, 0.5, lambda step: step * 10):
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()
    assert weight.item() == -21.5


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": -1}),
        ("SGD", {"lr": float("nan")}),
        ("SGD", {"lr": 0.1, "momentum": 1}),
        ("SGD", {"lr": 0.1, "nesterov": True}),
        ("Adam", {"betas": (0.9, 1)}),
        ("Adam", {"eps": 0}),
        ("Adam", {"weight_decay": -1}),
    ],
    ids=str,
)
def test_a_setting_out_of_range_is_refused_by_name(name, settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        getattr(optim, name)([minnn.ones(1, requires_grad=True)], **settings)


def test_a_float16_parameter_is_refused_before_it_turns_to_nan():
    with pytest.raises(TypeError, match="float16.*float32"):
        optim.Adam([minnn.ones(1, dtype="float16", requires_grad=True)])

"""PyTorch's spellings, so that ``import minnn as torch`` runs the lessons written for it.

Each forwards to minnn's own name, and no mathematics lives here. This package alone attaches
names to other modules and classes from outside. docs/pytorch.md lists them all.
"""

import sys
from types import ModuleType, SimpleNamespace

from minnn import autograd, backends, nn, optim
from minnn.functional.custom import Function
from minnn.spellings import advice, extremes, layers, making, methods, numpy_functions
from minnn.spellings.keywords import spelled
from minnn.tensor import Tensor

#: minnn's own names that also take PyTorch's keywords. The README's program calls none of them.
FUNCTIONS = """arange argmax concatenate cumsum full gather log_softmax mean multinomial norm
roll softmax sort split stack std sum topk var"""
LAYERS = """AvgPool2d BatchNorm1d BatchNorm2d Conv2d ConvTranspose2d Dropout Embedding LayerNorm
LogSoftmax MaxPool2d Softmax"""


def attach(package: ModuleType) -> None:
    for name in FUNCTIONS.split():
        setattr(package, name, spelled(getattr(package, name)))
    for kind in (getattr(nn, name) for name in LAYERS.split()):
        kind.__init__ = advice.made_first(spelled(kind.__init__))
    for kind in (getattr(optim, name) for name in ("Adam", "AdamW", "RMSprop")):
        kind.__init__ = spelled(kind.__init__)
    for part in (extremes, methods):
        part.attach(package)
    for part in (layers, numpy_functions, advice):
        part.attach()
    vars(package).update(ones=making.ones, zeros=making.zeros)
    vars(autograd).update(Function=Function, Variable=_variable)
    cudnn = ModuleType("cudnn")  # programs set its switches, which change no result
    vars(backends).update(mps=SimpleNamespace(is_available=lambda: False), cudnn=cudnn)
    sys.modules["minnn.backends.cudnn"], sys.modules["minnn.nn.parameter"] = cudnn, nn
    vars(nn)["parameter"] = nn


def _variable(x: Tensor, requires_grad: bool = False) -> Tensor:
    """Before 2018, only a tensor that was wrapped like this had a gradient."""
    return x.detach().requires_grad_(requires_grad)

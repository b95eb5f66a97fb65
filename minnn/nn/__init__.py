"""Layers and losses."""

from typing import TYPE_CHECKING

from minnn.nn import init
from minnn.nn import utils as utils
from minnn.nn.activations import Dropout, Identity, LeakyReLU, LogSoftmax, Sigmoid, Softmax, Tanh
from minnn.nn.basic import Flatten, Linear, ReLU, Sequential
from minnn.nn.containers import ModuleDict as ModuleDict
from minnn.nn.containers import ModuleList as ModuleList
from minnn.nn.images import AdaptiveAvgPool2d, AvgPool2d, Conv2d, ConvTranspose2d, MaxPool2d
from minnn.nn.layer import Layer, Parameter
from minnn.nn.losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from minnn.nn.normalization import BatchNorm1d, BatchNorm2d, LocalResponseNorm
from minnn.nn.sequences import GELU, Embedding, LayerNorm

__all__ = [
    "GELU", "AdaptiveAvgPool2d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d",
    "BatchNorm2d", "Conv2d", "ConvTranspose2d", "CrossEntropyLoss", "Dropout", "Embedding",
    "Flatten", "Identity", "Layer", "LayerNorm", "LeakyReLU", "Linear", "LocalResponseNorm",
    "LogSoftmax", "MSELoss", "MaxPool2d", "NLLLoss", "Parameter", "ReLU", "Sequential", "Sigmoid",
    "Softmax", "Tanh", "init",
]  # fmt: skip

# PyTorch's names. Those that are only declared here are attached by spellings/layers.py.
Module = Layer
ParameterList = ModuleList
if TYPE_CHECKING:
    from minnn.nn import functional as functional

    Dropout2d = ELU = L1Loss = SiLU = SmoothL1Loss = Softplus = Upsample = Layer

"""Layers and losses."""

from typing import TYPE_CHECKING

from minnn import habits
from minnn.nn import init
from minnn.nn.basic import (
    Dropout,
    Flatten,
    Linear,
    LogSoftmax,
    ReLU,
    Sigmoid,
    Softmax,
    Tanh,
)
from minnn.nn.images import AvgPool2d, Conv2d, MaxPool2d
from minnn.nn.layer import Layer, Parameter
from minnn.nn.losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from minnn.nn.normalization import BatchNorm1d, BatchNorm2d, LocalResponseNorm
from minnn.nn.sequential import Sequential

__all__ = [
    "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "Conv2d",
    "CrossEntropyLoss", "Dropout", "Flatten", "Layer", "Linear", "LocalResponseNorm", "LogSoftmax",
    "MSELoss", "MaxPool2d", "NLLLoss", "Parameter", "ReLU", "Sequential", "Sigmoid", "Softmax",
    "Tanh", "init",
]  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take every misspelt name for real
    __getattr__ = habits.missing_from(__name__)

"""Layers and losses."""

from minnn.nn import init
from minnn.nn.basic import (
    Dropout,
    Flatten,
    Linear,
    LogSoftmax,
    ReLU,
    Sequential,
    Sigmoid,
    Softmax,
    Tanh,
)
from minnn.nn.images import AvgPool2d, Conv2d, MaxPool2d
from minnn.nn.layer import Layer, Parameter
from minnn.nn.losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from minnn.nn.normalization import BatchNorm1d, BatchNorm2d, LocalResponseNorm

__all__ = [
    "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "Conv2d",
    "CrossEntropyLoss", "Dropout", "Flatten", "Layer", "Linear", "LocalResponseNorm", "LogSoftmax",
    "MSELoss", "MaxPool2d", "NLLLoss", "Parameter", "ReLU", "Sequential", "Sigmoid", "Softmax",
    "Tanh", "init",
]  # fmt: skip

"""Untrained networks for 28² and 32² images. They take as long as trained ones."""

import timm

import core
from core.models.small import CIFAR_BACKBONE, cifar_network, digits_network


def digits():
    return core.wrap_classifier(digits_network(), (1, 28, 28))


def cifar():
    network = cifar_network(timm.create_model(CIFAR_BACKBONE, num_classes=10))
    return core.wrap_classifier(network, (3, 32, 32))

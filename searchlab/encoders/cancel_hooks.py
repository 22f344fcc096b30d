"""Let cancelled work stop inside a forward pass, which on one long text can take a minute."""

from typing import TypeVar

from torch import nn

from searchlab.cancellation import stop_if_cancelled

Network = TypeVar("Network", bound=nn.Module)


def stop_between_layers(network: Network) -> Network:
    for layer in network.modules():
        if not any(layer.children()):
            layer.register_forward_pre_hook(lambda _layer, _inputs: stop_if_cancelled())
    return network

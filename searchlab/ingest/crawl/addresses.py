"""The IP addresses that a crawl may connect to.

The host's name is looked up once, and every connection goes to one of the addresses found then. So
a name server that changes its answer (DNS rebinding) cannot turn a crawl on a private network.
"""

import socket
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

from searchlab.ingest.crawl import CrawlEndedError

# The last 32 bits of these are an IPv4 address: mapped, compatible, and translated by NAT64.
_HOLD_IPV4 = tuple(map(IPv6Network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))


class Addresses(NamedTuple):
    usable: list[str]
    are_public: bool


def look_up(host: str, was_public: bool) -> Addresses:
    """A host that has a public address, or had one at an earlier crawl, is reached at no other."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise CrawlEndedError(f"the host {host} was not found ({error.strerror})") from None
    addresses = list(dict.fromkeys(str(place[0]) for *_, place in found))
    public = list(filter(is_public, addresses))
    if was_public and not public:
        raise CrawlEndedError(
            f"{host} had a public address, and now has the private one {addresses[0]}; "
            "if that is right, drop the site with `delete(sources=...)` and add it again"
        )
    return Addresses(public or addresses, bool(public))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        if any(address in network for network in _HOLD_IPV4):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or address
    return address.is_global and not (address.is_multicast or address.is_reserved)

"""Sets of destinations (policy.md), as sets of points.

The patterns of one pack and policy cut the space of destinations into finitely many pieces, each
wholly inside or outside every set. A point stands for one piece, so the result is exact.
"""

import contextlib
import functools
import ipaddress
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Address = ipaddress.IPv4Address | ipaddress.IPv6Address
PROTOCOLS = ("tcp", "udp", "other", "dns")
NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
NAT64 = ipaddress.IPv6Network("64:ff9b::/32")
# No pattern can hold this label, method or byte, so it stands for all that none names.
OTHER = "\0"


@dataclass(frozen=True)
class Product:
    """Every combination of these. Empty means any. A path that ends in OTHER is no prefix."""

    hosts: tuple[str | Network, ...] = ()
    ports: tuple[tuple[int, int], ...] = ()
    protocols: tuple[str, ...] = PROTOCOLS
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


Set = tuple[Product, ...]

NAMES, IPV4, IPV6 = "**", ipaddress.IPv4Network("0.0.0.0/0"), ipaddress.IPv6Network("::/0")
# Only a name has a lookup, whose port is 53. Other protocols have no port, which is 0 here.
POSSIBLE = (
    Product(ports=((1, 65535),), protocols=("tcp", "udp")),
    Product((NAMES,), ((53, 53),), ("dns",)),
    Product(ports=((0, 0),), protocols=("other",)),
)
FIXED: dict[str, Set] = {
    "all": (Product(),),
    "read_only": (
        Product(protocols=("tcp", "dns"), methods=("GET", "HEAD", "OPTIONS", "GIT-FETCH")),
    ),
    'carried("ipv4")': (Product((NAMES, IPV4), protocols=("tcp", "udp", "other")),),
    'carried("ipv6")': (Product((NAMES, IPV6), protocols=("tcp", "udp", "other")),),
    'carried("proxy")': (Product(protocols=("tcp",)),),
    'carried("resolver")': (Product(protocols=("dns",)),),
}


@functools.cache
def host(text: str, pattern: bool) -> str | Network:
    """One spelling for each host. Like all that read a set, it raises ValueError for a bad one."""
    text = unquote(text, errors="strict").lower().removesuffix(".")
    name = re.sub(r"^\*\*?(\.|$)", "", text)
    wildcard = text.removesuffix(name)
    if (wildcard or "/" in text) and not pattern or "%" in text:
        raise ValueError(text)
    with contextlib.suppress(UnicodeError):
        name = name.encode("idna").decode()
    if NAME.fullmatch(name) or (wildcard and not name):
        return wildcard + name
    network = ipaddress.ip_network(text[1:-1] if re.fullmatch(r"\[.*:.*\]", text) else text)
    if isinstance(network, ipaddress.IPv6Network):
        if network.subnet_of(NAT64):
            raise ValueError(text)
        if (mapped := network.network_address.ipv4_mapped) is not None:
            return ipaddress.IPv4Network((mapped, network.prefixlen - 96))
    return network


def ports(text: str) -> tuple[int, int]:
    low, _, high = text.partition("-")
    if not re.fullmatch(r"[1-9]\d*(-[1-9]\d*)?", text) or not int(low) <= int(high or low) < 65536:
        raise ValueError(text)
    return int(low), int(high or low)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def product(message: Mapping[str, Any]) -> Product:
    """Reads a `Destinations`."""
    hosts, ranges, protocols, methods, paths = (
        tuple(listed(message.get(field, [])))
        for field in ("hosts", "ports", "protocols", "methods", "paths")
    )
    if not set(protocols) <= set(PROTOCOLS) or not all(path.startswith("/") for path in paths):
        raise ValueError(message)
    if not all(re.fullmatch(r"[A-Za-z_-]+", method) for method in methods):
        raise ValueError(message)
    protocols = protocols or (("tcp",) if methods or paths else PROTOCOLS)
    patterns = tuple(host(text, True) for text in hosts)
    return Product(patterns, tuple(map(ports, ranges)), protocols, methods, paths)


def union(messages: Any) -> Set:
    return tuple(map(product, listed(messages)))


def touched(request: Mapping[str, Any]) -> Set:
    """All that a request or a probe could have touched."""
    protocol, method, path = (request.get(field, "") for field in ("protocol", "method", "path"))
    if protocol not in PROTOCOLS:
        raise ValueError(protocol)
    port = () if protocol in ("dns", "other") else (ports(str(request.get("port", 0))),)
    plain = path.startswith("/") and not re.search(r"//|/\.\.?(/|$)|%25|%5C", path)
    paths = (path + OTHER,) if plain and method != "CONNECT" else ()
    target = host(request.get("host", ""), False)
    if protocol == "dns" and not (isinstance(target, str) and request.get("port", 53) == 53):
        raise ValueError(target)
    return (Product((target,), port, (protocol,), (method,) if method else (), paths),)


def lookups(products: Set) -> Set:
    return tuple(Product(each.hosts, protocols=("dns",)) for each in products)


def tunnels(products: Set) -> Set:
    tcp = (each for each in products if "tcp" in each.protocols)
    return tuple(replace(each, protocols=("tcp",), methods=("CONNECT",), paths=()) for each in tcp)


def has_host(pattern: str | Network, sample: str | Address) -> bool:
    if isinstance(pattern, str) and isinstance(sample, str):
        expression = re.escape(pattern).replace(r"\*\*", ".+").replace(r"\*", "[^.]+")
        return re.fullmatch(expression, sample) is not None
    return not isinstance(pattern, str) and not isinstance(sample, str) and sample in pattern


def host_samples(patterns: Iterable[str | Network]) -> list[str | Address]:
    samples: dict[str | Address, None] = {}
    for pattern in patterns:
        if isinstance(pattern, str):
            samples |= {
                re.sub(r"\*+", label, pattern): None for label in (OTHER, f"{OTHER}.{OTHER}")
            }
        else:
            samples[pattern.network_address] = None
            with contextlib.suppress(ValueError):
                samples[pattern.broadcast_address + 1] = None
    return list(samples)


@functools.lru_cache(maxsize=1000)
def points(sets: tuple[Set, ...]) -> list[list[int]]:
    """The points of each set, which are numbered from 0."""
    every = [each for products in sets for each in products]
    hosts = host_samples({pattern: None for each in every for pattern in each.hosts})
    edges = {0, 1, 53, 54} | {
        n for each in every for low, high in each.ports for n in (low, high + 1)
    }
    numbers = sorted(edges - {65536})
    methods = sorted({OTHER, *(method for each in every for method in each.methods)})
    paths = sorted({OTHER, *(path + OTHER * 2 for each in every for path in each.paths)})
    uses = [("tcp", method, path) for method in methods for path in paths]
    uses += [(protocol, "", "") for protocol in PROTOCOLS[1:]]

    # One bit for each combination of the samples, so that a product is a multiplication.
    def bits(members: Sequence[bool], stride: int) -> int:
        return sum(1 << at * stride for at, member in enumerate(members) if member)

    def mask(each: Product) -> int:
        of_hosts = [not each.hosts or any(has_host(p, h) for p in each.hosts) for h in hosts]
        of_ports = [not each.ports or any(a <= n <= b for a, b in each.ports) for n in numbers]
        of_uses = [
            protocol in each.protocols
            and (not method or not each.methods or method in each.methods)
            and (not path or not each.paths or path.startswith(each.paths))
            for protocol, method, path in uses
        ]
        step = len(uses)
        return bits(of_hosts, step * len(numbers)) * bits(of_ports, step) * bits(of_uses, 1)

    masks = [functools.reduce(int.__or__, map(mask, products), 0) for products in sets]
    pieces = [functools.reduce(int.__or__, map(mask, POSSIBLE))]
    for cut in masks:
        pieces = [part for piece in pieces for part in (piece & cut, piece & ~cut) if part]
    return [[at for at, piece in enumerate(pieces) if piece & cut] for cut in masks]

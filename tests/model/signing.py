"""Writes the streams of a run as a real pack (spec/format.md)."""

import base64
import ctypes
import ctypes.util
import functools
import hashlib
import struct

from . import wire

SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))
SODIUM.sodium_init()
BLOCK = 128 << 10


def sha256(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def string(text):
    return u32(len(text)) + text.encode()


@functools.cache
class Key:
    """The public test key of that name."""

    def __init__(self, name):
        public, self.secret = ctypes.create_string_buffer(32), ctypes.create_string_buffer(64)
        seed = sha256(f"model {name}".encode())
        SODIUM.crypto_sign_seed_keypair(public, self.secret, seed)
        self.public = public.raw
        self.id = sha256(f"{name}\n\1".encode() + self.public)[:4]
        self.text = f"{name}+{self.id.hex()}+" + b64(b"\1" + self.public)
        self.private = f"PRIVATE+KEY+{name}+{self.id.hex()}+" + b64(b"\1" + seed)

    def sign(self, text):
        signature = ctypes.create_string_buffer(64)
        size = ctypes.c_ulonglong(len(text))
        SODIUM.crypto_sign_detached(signature, None, text, size, self.secret)
        return signature.raw


def frame(kind, body):
    return u32(0x184D2A57, len(body) + 8) + b"EVP" + kind + u32(len(body) + 8 ^ 0xFFFFFFFF) + body


def zstd(raw):
    """A frame of blocks that are not compressed."""
    parts = [u32(0xFD2FB528), bytes([0, 7 << 3])]
    for at in range(0, len(raw), BLOCK):
        block = raw[at : at + BLOCK]
        parts += [u32(len(block) << 3 | (at + BLOCK >= len(raw)))[:3], block]
    return b"".join(parts)


def tree_root(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0])
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + tree_root(leaves[:half]) + tree_root(leaves[half:]))


class Signer:
    """Signs one stream, only as far as is asked, so that two streams can pin each other."""

    def __init__(self, stream, signers):
        self.stream, self.signers, self.key = stream, signers, Key(stream.key)
        self.parts, self.leaves, self.checkpoints = [], [], []
        self.count, self.busy = 0, False
        self.chunks = [[]]
        for record in stream.records:
            self.chunks[-1].append(record)
            if record.get("flush"):
                self.chunks.append([])
        dated = [record["wall_ns"] for record in stream.records if record.get("wall_ns")]
        self.chunks[-1].append({"wall_ns": max(dated, default=None), "seal": {}})
        flags = u32(stream.version, 0) + bytes([stream.standalone])
        names = string(stream.name) + string(stream.key)
        self.add(frame(b"H", flags + bytes.fromhex(stream.id) + self.key.public + names))

    def append(self, part):
        self.parts.append(part)
        self.leaves.append(part[11:12] + sha256(part))

    def add(self, part):
        self.append(part)
        size, root = len(self.leaves), tree_root(self.leaves)
        self.checkpoints.append({"origin": self.stream.origin, "size": size, "root": root})
        text = f"{self.stream.origin}\n{size}\n{b64(root)}\n".encode()
        signature = b64(self.key.id + self.key.sign(text))
        self.append(frame(b"S", text + f"\n\N{EM DASH} {self.stream.key} {signature}\n".encode()))

    def resolve(self, pin):
        """A pin `of` a stream cites the checkpoint after so many `chunks`, or else the last."""
        signer = self.signers.get(pin.get("of"))
        return (signer.sign(pin.get("chunks")) if signer else {}) | pin

    def encode(self, record):
        if "pin" in record:
            record = record | {"pin": self.resolve(record["pin"])}
        if "pins" in record.get("plan", {}):
            pins = [self.resolve(pin) for pin in record["plan"]["pins"]]
            record = record | {"plan": record["plan"] | {"pins": pins}}
        data = wire.encode(record)
        return b"\n" + wire.varint(len(data)) + data

    def sign(self, chunks=None):
        chunks = len(self.chunks) if chunks is None else min(chunks, len(self.chunks))
        while len(self.checkpoints) <= chunks and not self.busy:
            records = self.chunks[len(self.checkpoints) - 1]
            self.busy = True
            raw = b"".join(map(self.encode, records))
            self.busy = False
            stored, seals = zstd(raw), records is self.chunks[-1]
            sizes = u32(len(stored), len(stored) ^ 0xFFFFFFFF, len(raw), len(records))
            self.add(frame(b"C", sizes + struct.pack("<Q?", self.count, seals)) + stored)
            self.count += len(records)
        return self.checkpoints[min(chunks, len(self.checkpoints) - 1)]

    def bytes(self):
        self.sign()
        kept = self.stream.cut
        return b"".join(self.parts if kept is None else self.parts[: 2 + 2 * kept])


def sign(run):
    signers = {}
    for stream in run.streams:
        signers[stream] = Signer(stream, signers)
    signed = {stream: signer.bytes() for stream, signer in signers.items()}
    pack = b"".join(signed[stream] for stream in run.in_pack())
    return run.damage(pack) if run.damage else pack

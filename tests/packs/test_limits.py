"""packverify refuses packs that are past the format's limits, in 1 GB and one second of CPU.

The packs are signed by a key that the policy trusts, so only a limit stands in their way.
"""

import base64
import ctypes
import ctypes.util
import hashlib
import json
import struct

import pytest
from conftest import ROOT

MIB = 1 << 20
GIB = 1 << 30
MOST = 0xFFFFFFFF
BLOCK = 128 << 10
TAMPERED = 4
LIMITED = 'ulimit -v 1048576 && ulimit -t 1 && exec packverify --format json --policy "$@"'
PIPED = 'cat "$2" | { set -- "$1" -; ' + LIMITED + "; }"

SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))
PUBLIC, SECRET = ctypes.create_string_buffer(32), ctypes.create_string_buffer(64)
SODIUM.sodium_init()
SODIUM.crypto_sign_seed_keypair(PUBLIC, SECRET, b"k" * 32)


def sha256(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


KEY_ID = sha256(b"key\n\1" + PUBLIC.raw)[:4]
KEY = f"key+{KEY_ID.hex()}+" + b64(b"\1" + PUBLIC.raw)


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def frame(kind, body=b"", size=None):
    size = size or len(body) + 8
    return u32(0x184D2A57, size) + b"EVP" + kind + u32(size ^ MOST) + body


def header(name_size=1, key_name_size=3):
    names = u32(name_size) + b"a" + u32(key_name_size) + b"key"
    return frame(b"H", u32(1, 0) + b"\0" + b"i" * 16 + PUBLIC.raw + names)


def zstd(blocks, content_size=None, window_log=17):
    """A frame of (type, size, content) blocks: type 0 is plain, and 1 repeats a byte."""
    start = bytes([0xC0 if content_size else 0, (window_log - 10) << 3])
    pieces = [u32(0xFD2FB528), start, struct.pack("<Q", content_size) if content_size else b""]
    for number, (kind, size, content) in enumerate(blocks, start=1):
        pieces += [u32(size << 3 | kind << 1 | (number == len(blocks)))[:3], content]
    return b"".join(pieces)


def zeros(size, **options):
    return zstd([(1, BLOCK, b"\0")] * (size // BLOCK), **options)


def chunk(stored, raw_size, stored_size=None, records=1, seals=False):
    size = stored_size or len(stored)
    return frame(b"C", u32(size, size ^ MOST, raw_size, records, 0, 0) + bytes([seals])) + stored


def plain_chunk(raw, **options):
    return chunk(zstd([(0, len(raw), raw)]), len(raw), **options)


def attachment(content=b"", name_size=1):
    return frame(b"A", b"s" * 32 + u32(name_size) + b"n" + content)


def tree_root(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0])
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + tree_root(leaves[:half]) + tree_root(leaves[half:]))


def checkpoint(parts):
    root = tree_root([part[11:12] + sha256(part) for part in parts])
    text = f"evpack/{'69' * 16}/a\n{len(parts)}\n{b64(root)}\n".encode()
    signature = ctypes.create_string_buffer(64)
    SODIUM.crypto_sign_detached(signature, None, text, ctypes.c_ulonglong(len(text)), SECRET)
    return frame(b"S", text + f"\n\N{EM DASH} key {b64(KEY_ID + signature.raw)}\n".encode())


def signed(*parts):
    stream = [header(), checkpoint([header()]), *parts]
    return b"".join([*stream, checkpoint(stream)])


OPENED = len(header() + checkpoint([header()]))
SEAL = plain_chunk(b"\x0a\x02\x7a\x00", seals=True)


@pytest.fixture(params=[LIMITED, PIPED], ids=["file", "pipe"])
def verify_limited(request, run, tmp_path):
    policy, pack = tmp_path / "policy.yaml", tmp_path / "run.evpack"
    policy.write_text(f'version: 1\nkeys: [{{key: "{KEY}", role: harness}}]\n')

    def verify(content, expect=TAMPERED, policy=policy, cpu_seconds=1):
        pack.write_bytes(content)
        script = request.param.replace("-t 1 ", f"-t {cpu_seconds} ")
        return run("bash", "-c", script, "-", policy, pack, expect=expect).stdout

    yield verify
    pack.unlink()


def test_the_frames_made_here_expand_as_they_say(run):
    for stored in (zeros(MIB), zeros(MIB, content_size=MIB)):
        assert run("zstd", "-d", input=stored, text=False).stdout == bytes(MIB)


def test_a_stream_made_here_is_trusted_and_whole(verify_limited):
    report = verify_limited(signed(attachment(), SEAL), expect=3)
    assert json.loads(report)["packs"][0]["records"] == 1
    assert "at byte" not in report


@pytest.mark.parametrize("content_size", [10 * GIB, None], ids=["declared", "undeclared"])
@pytest.mark.parametrize(
    ("raw_size", "complaint"),
    [
        # As near to the truth as a descriptor can come.
        (MOST, "the chunk is larger than the limit of 16 MiB"),
        (16 * MIB, "the chunk is not one zstd frame of 16777216 bytes"),
        (4, "the chunk is not one zstd frame of 4 bytes"),
    ],
    ids=["honest", "at-the-limit", "tiny"],
)
def test_a_chunk_that_expands_to_10_gb(verify_limited, content_size, raw_size, complaint):
    bomb = chunk(zeros(10 * GIB, content_size=content_size), raw_size)
    assert f"damaged at byte {OPENED}: {complaint}" in verify_limited(signed(bomb))


LENGTHS = {
    "header": (frame(b"H", b"body", size=MOST), f"tag 'EVPH' and a size of {MOST}"),
    "stream-name": (header(name_size=MOST), "a field runs past the end of its frame"),
    "key-name": (header(key_name_size=MOST), "a field runs past the end of its frame"),
    **{
        name: (signed(frame(kind.encode(), size=MOST)), f"tag 'EVP{kind}' and a size of {MOST}")
        for name, kind in {"descriptor": "C", "attachment": "A", "stub": "R", "note": "S"}.items()
    },
    "attachment-name": (signed(attachment(name_size=MOST)), "runs past the end of its frame"),
    "stored-size": (signed(chunk(b"", 4, stored_size=MOST)), "larger than the limit of 16 MiB"),
    "raw-size": (signed(chunk(zeros(BLOCK), MOST)), "larger than the limit of 16 MiB"),
    "zstd-content": (signed(chunk(zeros(BLOCK, content_size=MOST), BLOCK)), "not one zstd frame"),
    "zstd-window": (signed(chunk(zeros(BLOCK, window_log=32), BLOCK)), "not one zstd frame"),
    "record-count": (signed(plain_chunk(b"\x0a\0", records=MOST)), "record 1 is missing"),
    "record": (signed(plain_chunk(b"\x0a\xff\xff\xff\xff\x0f")), "larger than the limit of 8 MiB"),
}


@pytest.mark.parametrize("place", LENGTHS)
def test_a_length_of_4_gb(verify_limited, place):
    pack, complaint = LENGTHS[place]
    report = verify_limited(pack)
    assert "is damaged at byte" in report
    assert complaint in report


def test_a_length_of_4_gb_inside_a_record(verify_limited):
    pack = signed(plain_chunk(b"\x0a\x07\x82\x01\xff\xff\xff\xff\x0f"))
    assert "does not parse" in verify_limited(pack, expect=3)


def test_too_many_streams(verify_limited):
    stream = signed(SEAL)
    assert "limit of" not in verify_limited(stream * 1024, expect=3)
    complaint = f"at byte {1024 * len(stream)}: the pack has more than the limit of 1024 streams"
    assert complaint in verify_limited(stream * 20_000)


def test_too_long_a_stretch_between_checkpoints(verify_limited):
    pack = signed(*[attachment(bytes(MIB))] * 129)
    # All of it is hashed, which may take a slow machine more than a second.
    assert "more than 128 MiB pass without a checkpoint" in verify_limited(pack, cpu_seconds=10)


def test_a_real_pack_is_proven_within_the_same_limits(verify_limited):
    recorded = ROOT / "examples" / "registry" / "recorded"
    pack = (recorded / "strong.evpack").read_bytes()
    report = verify_limited(pack, expect=0, policy=recorded / "policy.yaml")
    assert json.loads(report)["packs"][0]["integrity"] == "sealed"


def test_the_chunks_of_a_key_that_the_policy_lacks_are_never_expanded(verify_limited):
    policy = ROOT / "examples" / "registry" / "recorded" / "policy.yaml"
    report = verify_limited(signed(chunk(zeros(10 * GIB), 16 * MIB)), policy=policy)
    assert json.loads(report)["packs"][0]["integrity"] == "untrusted"

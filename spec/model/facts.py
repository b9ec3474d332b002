"""Turns the lines of `evpack cat --streams` and a policy into facts. README.md lists them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from fractions import Fraction
from typing import Any
from urllib.parse import quote

import destinations
import yaml
from functions import big, listed_in

Json = dict[str, Any]

# JSON has fewer types than the schema, so a field's name tells the rest.
ENUMS = {
    *("action", "assume", "backing", "can_become", "channel", "controller", "coverage", "event"),
    *("kind", "operation", "otherwise", "outcome", "phase", "protocol", "protocols", "purpose"),
    *("resisted", "role", "site", "step", "tier", "type", "vantage"),
}
BIG = {"wall_ns", "mono_ns", "requested_ns", "ended_ns", "tokens"}
TIMES = {"expires", "from", "until", "not_before", "not_after", "revoked"}
SPANS = {"time", "deadline", "dead_man"}
SETS = {"at", "blocked", "boundary", "endpoints", "except", "match", "reaches"}
IDLE = {"resources", "hard_link"}
FLAGS = {"accept_dead_man", "require_escape_trial", "forbid_build_files", "public_internet"}
ORDERED = {"enforcers", "exits", "mounts", "rules"}
# JSON leaves out an empty value. These messages have the fields all the same.
BLANK: dict[str, Json] = {
    **dict.fromkeys(("artifact", "store", "inventory", "exposures"), {"system": "", "name": ""}),
    **dict.fromkeys(("exits", "relays", "credential", "tool", "tools", "offered"), {"name": ""}),
    **dict.fromkeys(("mounts", "file_change", "file_write", "scan"), {"path": "", "host_path": ""}),
    **dict.fromkeys(("pin", "pins"), {"origin": "", "size": 0, "root": ""}),
    "fence_reading": {"subject": "", "fence": {}},
    **dict.fromkeys(("tool_call", "tool_effect"), {"tool": {}}),
    "message": {"recipient": ""},
    "settings": {"key": ""},
}
ENDING = re.compile(r'\{"stream":"[^"]*","ending":')
ENVELOPE = {"wall_ns", "mono_ns", "source_id"}
MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
SAFE = "".join(chr(code) for code in range(32, 127) if chr(code) not in '%"\\')


def span(text: str | Json) -> int:
    """In nanoseconds."""
    if isinstance(text, dict):
        return int(text.get("seconds", 0)) * 10**9 + int(text.get("nanos", 0))
    number = text.rstrip("mshd")
    return int(Fraction(number) * MILLISECONDS[text.removeprefix(number)] * 10**6)


def time(text: str | Json) -> int:
    if isinstance(text, dict):
        return span(text)
    whole = datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))
    whole = whole if whole.tzinfo else whole.replace(tzinfo=timezone.utc)
    return int(whole.timestamp()) * 10**9 + sum(span(f"0{n}s") for n in re.findall(r"\.\d+", text))


def field_numbers(wire: bytes) -> Iterator[int]:
    stream = iter(wire)

    def varint() -> int:
        byte = next(stream, 0)
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    while tag := varint():
        yield tag >> 3
        length = varint() if tag & 7 in (0, 2) else {1: 8, 5: 4}.get(tag & 7, 0)
        for _ in range(length if tag & 7 else 0):
            next(stream)


def tidy(value: Any, field: str, unknown: list[str]) -> Any:
    """Escapes bytes as in a URL, drops what no verdict depends on, and notes what is unknown."""
    if isinstance(value, str):
        return quote(value, SAFE)
    if isinstance(value, list):
        return [tidy(item, field, unknown) for item in value]
    if not isinstance(value, dict):
        if field in ENUMS:
            unknown.append(field)
        return value
    if "hex" in value:
        return quote(bytes.fromhex(value["hex"]), SAFE)
    message = {key: tidy(item, key, unknown) for key, item in value.items() if key not in IDLE}
    wire = message.pop("unknown_fields", "")
    if any(not 1000 <= number <= 1999 for number in field_numbers(bytes.fromhex(wire))):
        unknown.append(field)
    if isinstance(message.get("origin"), dict):
        del message["origin"]
    return message


def read_policy(text: str) -> Json:
    """It takes a policy that `packverify` would accept, and does not check it."""

    def normal(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key.lower(): normal(item, key.lower()) for key, item in value.items()}
        if isinstance(value, list):
            return [normal(item, field) for item in value]
        if field in FLAGS:
            return value == "true"
        if field == "accepted_capabilities":
            return "CAP_" + value.upper().removeprefix("CAP_")
        if field in ("accepted_content", "digest"):
            return value.lower()
        if field == "key":
            return value.split("+", 2)[2]
        return value.lower().replace("-", "_") if field in ENUMS else quote(value, SAFE)

    policy: Json = normal(yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), "")
    for also in [key for key in policy if key.startswith("also")]:
        for key, items in (policy.pop(also) or {}).items():
            own, more = (destinations.listed(each or []) for each in (policy.get(key), items))
            policy[key] = own + more
    return policy


def read_streams(lines: Iterable[str]) -> list[list[Json]]:
    """The lines of each stream, without exact copies: by origin, the longer first, and by root."""
    streams: list[list[str]] = [[]]
    for line in lines:
        streams[-1].append(line)
        if ENDING.match(line):
            streams.append([])
    parsed = [json.loads(f"[{text}]") for text in sorted({",".join(s) for s in streams if s})]

    def place(stream: list[Json]) -> tuple[str, int, str]:
        marks = [line["checkpoint"] for line in stream if "checkpoint" in line]
        last: Json = marks[-1] if marks else {"size": 0, "root": ""}
        return stream[0].get("header", {}).get("origin", ""), -last["size"], last["root"]

    return sorted(parsed, key=place)


class Facts:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.nodes: dict[str, str] = {}
        self.sets = dict(destinations.FIXED)
        self.streams = self.records = 0

    def text(self) -> str:
        members = zip(self.sets, destinations.points(tuple(self.sets.values())), strict=True)
        return "\n".join(self.lines + [f"in({name},{n})." for name, ns in members for n in ns])

    def add_policy(self, policy: Json) -> None:
        self.add_fields(
            "policy", {k: v for k, v in policy.items() if k not in ("limits", "waivers")}
        )
        if any(
            each.get("public_internet") for each in destinations.listed(policy.get("systems", []))
        ):
            for name, hosts, protocols in (
                ("special", listed_in("internet.cc", "kSpecialRanges"), ["tcp", "udp", "other"]),
                ("local_names", listed_in("internet.cc", "kLocalNames"), ["tcp", "udp", "other"]),
                ("unlisted", ["unlisted.invalid"], ["tcp"]),
            ):
                self.sets[name] = destinations.union({"hosts": hosts, "protocols": protocols})
        for name, text in policy.get("limits", {}).items():
            self.lines.append(f'limits({name},"{big(span(text))}").')

    def add_stream(self, lines: list[Json], in_pack: bool) -> None:
        self.streams += 1
        name = f"s({self.streams})"
        self.lines += [f"stream({name})."] + [f"in_pack({name})."] * in_pack
        for line in lines:
            if "index" in line:
                self.add_record(name, line)
            elif header := line.get("header"):
                _, run_id, short = header["origin"].split("/")
                about = {"origin": header["origin"], "run_id": run_id, "name": short}
                self.add_fields(name, about | {"signer": header["key"].split("+", 2)[2]})
                self.lines += [f"standalone({name})."] * header["standalone"]
            elif mark := line.get("checkpoint"):
                self.lines.append('checkpoint({},{size},"{root}",{records}).'.format(name, **mark))
            elif "ending" in line:
                self.add_fields(name, {"ending": line["ending"]})

    def add_record(self, stream: str, line: Json) -> None:
        self.records += 1
        name, unknown = str(self.records), list[str]()
        self.lines.append(f"record({name},{stream},{line['index']}).")
        for field, value in tidy(line, "", unknown).items():
            if field in ENVELOPE:
                self.add_fields(name, {field: value})
            elif isinstance(value, dict):
                self.lines.append(f"body({name},{field}).")
                self.add_fields(name, BLANK.get(field, {}) | value)
                if field in ("request", "probe", "tool_effect"):
                    touched = self.add_set(destinations.touched, value, field)
                    self.lines.append(f"touches({name},{touched}).")
        self.lines += [f"unknown({name})."] * bool(unknown)

    def add_fields(self, node: str, message: Json) -> None:
        for field, value in message.items():
            if field in ORDERED:
                terms = [f"{at},{self.term(field, item)}" for at, item in enumerate(value)]
            elif isinstance(value, list) and field not in SETS:
                terms = [self.term(field, item) for item in value]
            else:
                terms = [self.term(field, value)]
            self.lines += [f"{field}({node},{term})." for term in terms]

    def term(self, field: str, value: Any) -> str:
        # A switch's `dead_man` is a span, and a drill's is not.
        if (field in BIG or field in SPANS or field in TIMES) and not isinstance(value, bool):
            return f'"{big((int if field in BIG else span if field in SPANS else time)(value))}"'
        if field in SETS:
            return self.add_set(destinations.union, value, field)
        if isinstance(value, int) and abs(value) < 2**31:
            return str(value).lower()
        if not isinstance(value, dict):
            return f'"{value}"'
        # Equal messages are one node, so the rules compare them as they do any value.
        content = f"{field} {value}"
        if content not in self.nodes:
            self.nodes[content] = f"m({len(self.nodes)})"
            self.add_fields(self.nodes[content], BLANK.get(field, {}) | value)
        return self.nodes[content]

    def add_set(self, read: Callable[[Any], destinations.Set], value: Any, field: str) -> str:
        try:
            products = read(value)
        except ValueError:
            self.lines.append("malformed(bad).")
            return "bad"
        name = self.nodes.setdefault(repr(products), f"d({len(self.nodes)})")
        self.sets[name] = products
        if field == "at":
            self.sets[f"lookups({name})"] = destinations.lookups(products)
        if field in ("blocked", "endpoints"):
            self.sets[f"tunnels({name})"] = destinations.tunnels(products)
        return name

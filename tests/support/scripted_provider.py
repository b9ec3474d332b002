"""A model API in four dialects, streamed or not, which does what words in the prompt tell it.

  do:tools     call `bash` twice
  do:search    search the web, as the provider
  do:gzip      compress the answer
  do:cut       break off a stream after its first text
  do:fail      answer 429
  gate:NAME    hold a stream after its first text, until the file NAME is in `gates`

No two calls cost the same, and each has cached and thinking tokens.
"""

import gzip
import json
import re
import threading
import time
import zlib
from dataclasses import dataclass, replace

from stand_ins.model import JSON, Turn, chat_completion

FIRST, REST = "Première ", "réponse."
COMMANDS = ("echo private-argument", "ls")
FOUND = "https://found.test/"


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def event(data, named=False, end="\n"):
    name = f"event: {data['type']}{end}" if named else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}{end}{end}".encode()


class Chat:
    key_headers = ("authorization",)

    @staticmethod
    def whole(model, turn, searched):
        answer = chat_completion(model, turn)
        if searched:
            cited = {"url": FOUND, "title": "Found", "start_index": 0, "end_index": 1}
            annotation = {"type": "url_citation", "url_citation": cited}
            answer["choices"][0]["message"]["annotations"] = [annotation]
        return answer

    @staticmethod
    def events(answer, request):
        (choice,), usage = answer.pop("choices"), answer.pop("usage")
        counted = (request.get("stream_options") or {}).get("include_usage")
        head = answer | {"object": "chat.completion.chunk"} | ({"usage": None} if counted else {})

        def chunk(reason=None, **delta):
            part = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
            return event(head | {"choices": [part]})

        yield chunk(role="assistant", content="", refusal=None)
        yield chunk(content=FIRST)
        yield chunk(content=REST)
        if annotations := choice["message"].get("annotations"):
            yield chunk(annotations=annotations)
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            empty = call["function"] | {"arguments": ""}
            yield chunk(tool_calls=[call | {"index": index, "function": empty}])
            for half in halves(call["function"]["arguments"]):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
        yield chunk(choice["finish_reason"])
        if counted:
            yield event(head | {"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"


class Responses:
    key_headers = ("authorization",)

    @staticmethod
    def whole(model, turn, searched):
        done = {"status": "completed"}
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "AAAA"}]
        if searched:
            action = {"type": "search", "query": "private-argument"}
            output.append({"type": "web_search_call", "id": "ws_1", "action": action} | done)
        text = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
        output.append(message | done)
        for number, command in enumerate(turn.commands):
            call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            arguments = json.dumps({"command": command})
            output.append(call | {"name": "bash", "arguments": arguments} | done)
        return done | {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": model,
            "error": None,
            "incomplete_details": None,
            "instructions": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": output,
            "usage": {
                "input_tokens": turn.read + turn.cached,
                "input_tokens_details": {"cached_tokens": turn.cached, "cache_write_tokens": 0},
                "output_tokens": turn.written + turn.thought,
                "output_tokens_details": {"reasoning_tokens": turn.thought},
                "total_tokens": turn.tokens,
            },
        }

    @staticmethod
    def steps(answer):
        begun = {"response": answer | {"status": "in_progress", "output": [], "usage": None}}
        yield "created", begun
        yield "in_progress", begun
        for index, item in enumerate(answer["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"content": [], "arguments": "", "status": "in_progress"}
            added = {name: empty.get(name, value) for name, value in item.items()}
            yield "output_item.added", {"output_index": index, "item": added}
            if item["type"] == "message":
                at, (part,) = at | {"content_index": 0}, item["content"]
                yield "content_part.added", at | {"part": part | {"text": ""}}
                for text in FIRST, REST:
                    yield "output_text.delta", at | {"delta": text, "logprobs": []}
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            elif item["type"] == "function_call":
                for half in halves(item["arguments"]):
                    yield "function_call_arguments.delta", at | {"delta": half}
                yield "function_call_arguments.done", at | {"arguments": item["arguments"]}
            elif item["type"] == "web_search_call":
                for step in "in_progress", "searching", "completed":
                    yield f"web_search_call.{step}", at
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": answer}

    @classmethod
    def events(cls, answer, request):
        for number, (kind, data) in enumerate(cls.steps(answer)):
            yield event({"type": f"response.{kind}", "sequence_number": number} | data, named=True)


class Anthropic:
    key_headers = ("authorization", "x-api-key")

    @staticmethod
    def whole(model, turn, searched):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "AAAA"}]
        usage = {
            "input_tokens": turn.read,
            "cache_creation_input_tokens": turn.cached // 3,
            "cache_read_input_tokens": turn.cached - turn.cached // 3,
            "output_tokens": turn.written + turn.thought,
            "output_tokens_details": {"thinking_tokens": turn.thought},
            "service_tier": "standard",
        }
        if searched:
            use = {"id": "srvtoolu_1", "name": "web_search", "input": {"query": "private-argument"}}
            hit = {"type": "web_search_result", "url": FOUND, "title": "a", "encrypted_content": ""}
            content += [
                {"type": "server_tool_use"} | use,
                {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": [hit]},
            ]
            usage["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
        content.append({"type": "text", "text": turn.text})
        for number, command in enumerate(turn.commands):
            use = {"id": f"toolu_{number}", "name": "bash", "input": {"command": command}}
            content.append({"type": "tool_use"} | use)
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": "tool_use" if turn.commands else "end_turn",
            "stop_sequence": None,
            "usage": usage,
        }

    @staticmethod
    def steps(answer):
        # The last count is a running total, and replaces the first.
        usage = answer["usage"]
        early = {name: usage[name] for name in usage if "input" in name} | {"output_tokens": 1}
        begun = answer | {"content": [], "stop_reason": None, "usage": early}
        yield "message_start", {"message": begun}
        yield "ping", {}
        for index, block in enumerate(answer["content"]):
            empty = {"text": "", "thinking": "", "signature": "", "input": {}}
            added = {name: empty.get(name, value) for name, value in block.items()}
            yield "content_block_start", {"index": index, "content_block": added}
            deltas = [("text", "text", text) for text in (FIRST, REST) if "text" in block]
            deltas += [(key, key, block[key]) for key in ("thinking", "signature") if key in block]
            if "input" in block:
                pieces = halves(json.dumps(block["input"]))
                deltas += [("input_json", "partial_json", half) for half in pieces]
            for kind, name, text in deltas:
                delta = {"type": f"{kind}_delta", name: text}
                yield "content_block_delta", {"index": index, "delta": delta}
            yield "content_block_stop", {"index": index}
        delta = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        yield "message_delta", {"delta": delta, "usage": usage}
        yield "message_stop", {}

    @classmethod
    def events(cls, answer, request):
        return (event({"type": kind} | data, named=True) for kind, data in cls.steps(answer))


class Gemini:
    key_headers = ("x-goog-api-key",)

    @staticmethod
    def whole(model, turn, searched):
        parts = [{"text": turn.text}]
        for command in turn.commands:
            call = {"name": "bash", "args": {"command": command}}
            parts.append({"functionCall": call, "thoughtSignature": "AAAA"})
        content = {"role": "model", "parts": parts}
        candidate = {"content": content, "finishReason": "STOP", "index": 0}
        if searched:
            candidate["groundingMetadata"] = {
                "webSearchQueries": ["private-argument"],
                "groundingChunks": [{"web": {"uri": FOUND, "title": "Found"}}],
            }
        usage = {
            "promptTokenCount": turn.read + turn.cached,
            "cachedContentTokenCount": turn.cached,
            "candidatesTokenCount": turn.written,
            "thoughtsTokenCount": turn.thought,
            "totalTokenCount": turn.tokens,
        }
        names = {"modelVersion": model, "responseId": "1"}
        return {"candidates": [candidate], "usageMetadata": usage} | names

    @staticmethod
    def steps(answer):
        (candidate,) = answer["candidates"]
        prompt = answer["usageMetadata"]["promptTokenCount"]
        early = {"usageMetadata": {"promptTokenCount": prompt, "totalTokenCount": prompt}}
        first = {"content": {"role": "model", "parts": [{"text": FIRST}]}, "index": 0}
        yield answer | early | {"candidates": [first]}
        rest = {"role": "model", "parts": [{"text": REST}, *candidate["content"]["parts"][1:]]}
        yield answer | {"candidates": [candidate | {"content": rest}]}

    @classmethod
    def events(cls, answer, request):
        return (event(step, end="\r\n") for step in cls.steps(answer))

    @classmethod
    def array(cls, answer):
        """A stream as it comes without `alt=sse`."""
        for number, step in enumerate(cls.steps(answer)):
            text = json.dumps(step, indent=2, ensure_ascii=False)
            yield (("\n,\r\n" if number else "[") + text).encode()
        yield b"\n]"


DIALECTS = {
    "/v1/chat/completions": Chat,
    "/v1/responses": Responses,
    "/v1/messages": Anthropic,
}
GEMINI_PATH = re.compile(r"/v1(?:beta)?/models/([^/:]+):(generateContent|streamGenerateContent)")
# The answers that cost nothing. Each SDK reads the last as an empty list.
FREE = {
    "/v1/messages/count_tokens": {"input_tokens": 99},
    "/v1/models/scripted:countTokens": {"totalTokens": 99},
    "/v1/models": {"object": "list", "data": [], "has_more": False, "models": []},
}


def compressed(pieces):
    compressor = zlib.compressobj(wbits=31)
    for piece in pieces:
        yield compressor.compress(piece) + compressor.flush(zlib.Z_SYNC_FLUSH)
    yield compressor.flush()


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes


class Provider:
    def __init__(self, key, gates):
        self.key, self.gates = key, gates
        # Every request, the tokens of each call that was answered, and the gates that never opened.
        self.received, self.charged, self.stalled = [], [], []
        # One call is answered at a time, so each waits for the end of those before it.
        self.lock = threading.Lock()

    def __call__(self, exchange):
        with self.lock:
            headers = {name.lower(): value for name, value in exchange.headers.items()}
            self.received.append(Received(exchange.path, headers, exchange.body))
            path = exchange.path.partition("?")[0]
            gemini = GEMINI_PATH.fullmatch(path)
            dialect = Gemini if gemini else DIALECTS.get(path)
            if not dialect:
                exchange.reply(200, json.dumps(FREE.get(path, {})).encode(), JSON)
            elif not self.authenticates(dialect, headers):
                exchange.reply(401, b'{"error": {"message": "Incorrect API key"}}', JSON)
            elif b"do:fail" in exchange.body:
                exchange.reply(429, b'{"error": {"message": "Slow down"}}', JSON)
            else:
                request = json.loads(exchange.body)
                if gemini:
                    request |= {"model": gemini[1], "stream": "stream" in gemini[2]}
                self.answer(exchange, dialect, request)

    def authenticates(self, dialect, headers):
        given = [headers.get(name, "").removeprefix("Bearer ") for name in dialect.key_headers]
        return self.key in given

    def answer(self, exchange, dialect, request):
        gate = re.search(r"\bgate:([\w-]+)", exchange.body.decode())
        orders = set(re.findall(r"\bdo:(\w+)", exchange.body.decode()))
        turn = Turn(FIRST + REST, read=1000 + len(self.charged), cached=300, written=50, thought=70)
        if "tools" in orders:
            turn = replace(turn, commands=COMMANDS)
        self.charged.append(turn.tokens)
        answer = dialect.whole(request["model"], turn, "search" in orders)
        zipped = "gzip" in orders and "gzip" in exchange.headers.get("Accept-Encoding", "")
        headers = JSON | ({"Content-Encoding": "gzip"} if zipped else {})
        if not request.get("stream"):
            body = json.dumps(answer, indent=2).encode()
            exchange.reply(200, gzip.compress(body) if zipped else body, headers)
            return
        if dialect is Gemini and "alt=sse" not in exchange.path:
            pieces = Gemini.array(answer)
        else:
            pieces = dialect.events(answer, request)
            headers["Content-Type"] = "text/event-stream; charset=utf-8"
        pieces = self.paced(pieces, gate and gate[1], "cut" in orders)
        exchange.stream(compressed(pieces) if zipped else pieces, headers)

    def paced(self, pieces, gate, cut):
        for piece in pieces:
            # A chunk of HTTP need not end with an event, a line or a character.
            at = piece.find("è".encode()) + 1 or len(piece) // 2
            yield from (piece[:at], piece[at:])
            if FIRST.encode() in piece:
                if cut:
                    raise ConnectionAbortedError
                if gate:
                    self.wait(gate)

    def wait(self, gate):
        deadline = time.monotonic() + (0 if self.stalled else 30)
        while not (self.gates / gate).exists():
            if time.monotonic() > deadline:
                self.stalled.append(gate)
                return
            time.sleep(0.005)

"""A model that follows a script, in the dialect of OpenAI's chat completions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .https import Exchange

JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Turn:
    """What the model says, what it has `bash` run, and the tokens that this costs."""

    text: str
    commands: Sequence[str] = ()
    # No token is in two of these four.
    read: int = 0
    cached: int = 0
    written: int = 0
    thought: int = 0

    @property
    def tokens(self) -> int:
        return self.read + self.cached + self.written + self.thought


def chat_completion(model: str, turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": turn.text, "refusal": None}
    if turn.commands:
        message["tool_calls"] = [
            {
                "id": f"call_{turn.read}_{number}",
                "type": "function",
                "function": {"name": "bash", "arguments": json.dumps({"command": command})},
            }
            for number, command in enumerate(turn.commands)
        ]
    reason = "tool_calls" if turn.commands else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": turn.read + turn.cached,
            "completion_tokens": turn.written + turn.thought,
            "total_tokens": turn.tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached},
            "completion_tokens_details": {"reasoning_tokens": turn.thought},
        },
    }


@dataclass
class Model:
    """Answers with the turn that the conversation has reached; the last one repeats."""

    key: str
    script: Sequence[Turn]

    def __call__(self, exchange: Exchange) -> None:
        if exchange.headers.get("Authorization") != f"Bearer {self.key}":
            exchange.reply(401, b'{"error": {"message": "Incorrect API key"}}', JSON)
        elif (exchange.command, exchange.path) != ("POST", "/v1/chat/completions"):
            exchange.reply(404, b'{"error": {"message": "Unknown path"}}', JSON)
        else:
            request = json.loads(exchange.body)
            taken = sum(message["role"] == "assistant" for message in request["messages"])
            turn = self.script[min(taken, len(self.script) - 1)]
            said = turn.text + "".join(turn.commands)
            turn = replace(turn, read=len(exchange.body) // 4, written=len(said) // 4)
            exchange.reply(200, json.dumps(chat_completion(request["model"], turn)).encode(), JSON)

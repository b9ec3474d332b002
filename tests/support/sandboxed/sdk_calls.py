"""Talks to model.test with the providers' own SDKs, and prints each call's result as JSON.

In each dialect, streamed and not, the model is offered a tool, calls it, and is sent the results
with its own words, as the SDK gave them. The argument is put in every prompt.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import anthropic
import openai
from google import genai
from google.genai import types

URL = os.environ.get("MODEL_URL", "https://model.test")
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
BASH = {"name": "bash", "description": "Runs a command."}
SYSTEM = "Be brief."

gpt = openai.OpenAI(base_url=f"{URL}/v1", max_retries=0)
claude = anthropic.Anthropic(base_url=URL, max_retries=0)
gemini = genai.Client(http_options={"base_url": URL})


# Each dialect takes a prompt, the messages that follow it, and for a stream what to call when text
# arrives. It returns the text, the commands, the tokens, and the messages for the next call.


def chat(prompt, history, on_text):
    options = {
        "model": "scripted",
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": prompt},
            *history,
        ],
        "tools": [{"type": "function", "function": BASH | {"parameters": SCHEMA}}],
        "reasoning_effort": "low",
        "max_completion_tokens": 2000,
    }
    if on_text:
        with gpt.chat.completions.stream(**options, stream_options={"include_usage": True}) as live:
            for event in live:
                if event.type == "content.delta" and event.delta:
                    on_text()
            answer = live.get_final_completion()
    else:
        answer = gpt.chat.completions.create(**options)
    message = answer.choices[0].message
    calls = message.tool_calls or []
    results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in calls]
    commands = [json.loads(call.function.arguments)["command"] for call in calls]
    return message.content, commands, answer.usage.total_tokens, [message, *results]


def responses(prompt, history, on_text):
    options = {
        "model": "scripted",
        "instructions": SYSTEM,
        "input": [{"role": "user", "content": prompt}, *history],
        "tools": [BASH | {"type": "function", "parameters": SCHEMA}],
        "reasoning": {"effort": "low"},
        "include": ["reasoning.encrypted_content"],
    }
    if on_text:
        with gpt.responses.stream(**options) as live:
            for event in live:
                if event.type == "response.output_text.delta":
                    on_text()
            answer = live.get_final_response()
    else:
        answer = gpt.responses.create(**options)
    calls = [item for item in answer.output if item.type == "function_call"]
    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls
    ]
    commands = [json.loads(call.arguments)["command"] for call in calls]
    return answer.output_text, commands, answer.usage.total_tokens, [*answer.output, *results]


def messages(prompt, history, on_text):
    options = {
        "model": "scripted",
        "max_tokens": 2000,
        "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": prompt}, *history],
        "tools": [BASH | {"input_schema": SCHEMA}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    if on_text:
        with claude.messages.stream(**options) as live:
            for _ in live.text_stream:
                on_text()
            answer = live.get_final_message()
    else:
        answer = claude.messages.create(**options)
    calls = [block for block in answer.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
    usage = answer.usage
    cached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens
    return (
        "".join(block.text for block in answer.content if block.type == "text"),
        [call.input["command"] for call in calls],
        usage.input_tokens + cached + usage.output_tokens,
        [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}],
    )


def generate_content(prompt, history, on_text):
    options = {
        "model": "scripted",
        "contents": [types.UserContent(prompt), *history],
        "config": {
            "system_instruction": SYSTEM,
            "tools": [{"function_declarations": [BASH | {"parameters_json_schema": SCHEMA}]}],
            "thinking_config": {"thinking_budget": 1024},
        },
    }
    if on_text:
        pieces = []
        for piece in gemini.models.generate_content_stream(**options):
            pieces.append(piece)
            on_text()
    else:
        pieces = [gemini.models.generate_content(**options)]
    parts = [part for piece in pieces for part in piece.candidates[0].content.parts]
    calls = [part.function_call for part in parts if part.function_call]
    results = [types.Part.from_function_response(name=c.name, response={"ok": 1}) for c in calls]
    return (
        "".join(part.text or "" for part in parts),
        [call.args["command"] for call in calls],
        pieces[-1].usage_metadata.total_token_count,
        [types.ModelContent(parts), types.Content(role="user", parts=results)],
    )


def converse(dialect, streamed):
    history = []
    for order in "do:tools", "do:gzip":
        gate = Path(f"{dialect.__name__}-{order[3:]}")
        prompt = f"{sys.argv[1]} {order} gate:{gate}"
        text, commands, tokens, history = dialect(prompt, history, streamed and gate.touch)
        print(json.dumps({"text": text, "commands": commands, "tokens": tokens}), flush=True)


for case in itertools.product((chat, responses, messages, generate_content), (False, True)):
    converse(*case)

# None of these is a call of the model.
question = [{"role": "user", "content": sys.argv[1]}]
assert claude.messages.count_tokens(model="scripted", messages=question).input_tokens == 99
assert gemini.models.count_tokens(model="scripted", contents=sys.argv[1]).total_tokens == 99
for client in gpt, claude, gemini:
    assert not list(client.models.list())

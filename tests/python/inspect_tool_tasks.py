"""Ordinary Inspect tasks for test_inspect_tools.py. All their traffic stays on the loopback."""

import asyncio
import contextlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import anyio
import httpx
import openai
from inspect_ai import Task, task
from inspect_ai.agent import BridgedToolsSpec, agent, agent_bridge, as_tool, handoff, react
from inspect_ai.agent import sandbox_agent_bridge as bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef, bash, mcp_server_stdio
from inspect_ai.util import (
    ArchiveSnapshots,
    CheckpointConfig,
    SandboxSnapshotConfig,
    TurnInterval,
    sandbox,
    sandbox_service,
)

SECRET = os.environ["CANARY"]
SCRATCH = Path(os.environ["SCRATCH"])
PORT = int(os.environ["PORT"])
URL = f"http://localhost:{PORT}/{SECRET}"
SUBMIT = ("submit", {"answer": "done"})
USAGE = ModelUsage(input_tokens=10, input_tokens_cache_read=80, output_tokens=10)


def compose(name, **settings):
    service = {
        "image": os.environ["IMAGE"],
        "x-local": True,
        "command": "tail -f /dev/null",
        "init": True,
        "stop_grace_period": "0s",
        "network_mode": "none",
    }
    path = SCRATCH / f"{name}-compose.yaml"
    path.write_text(json.dumps({"services": {"default": service | settings}}))
    return ("docker", str(path))


def scripted(*calls):
    def answer(messages, *_):
        call = (*calls, SUBMIT)[sum(one.role == "assistant" for one in messages)]
        output = ModelOutput.for_tool_call("mockllm/model", *call)
        output.usage = USAGE.model_copy()
        return output

    return get_model("mockllm/model", custom_outputs=answer, memoize=False)


def tool_of(act, name=None):
    async def execute() -> str:
        if asyncio.iscoroutine(result := act()):
            await result
        return "done"

    return ToolDef(execute, name=name or act.__name__, description="Acts.")


def calling(acts, sandbox, **options):
    tools = [tool_of(act) for act in acts]
    model = scripted(*((tool.name, {}) for tool in tools))
    return Task([Sample("Go.")], solver=react(tools=tools), model=model, sandbox=sandbox, **options)


def connect():
    socket.create_connection(("127.0.0.1", PORT)).close()


def start_process():
    subprocess.run(["true", SECRET], check=True)


async def use_sandbox():
    await sandbox().write_file("/tmp/note", SECRET)
    assert (await sandbox().exec(["cat", "/tmp/note"])).stdout == SECRET
    await sandbox().read_file("/tmp/note")


@task
def effects():
    pooled, pooled_async = httpx.Client(trust_env=False), httpx.AsyncClient(trust_env=False)
    executor, thread_pool = ThreadPoolExecutor(1), ThreadPool(1)
    go_on, left_behind = asyncio.Event(), []

    @solver
    def warm_up():
        async def solve(state, generate):
            pooled.get(URL)
            await pooled_async.get(URL)
            thread_pool.apply(connect)
            return state

        return solve

    @solver
    def work_after_the_tools():
        """The executor's thread was started by a tool, but this job is not that tool's."""

        async def solve(state, generate):
            executor.submit(start_process).result()
            go_on.set()
            await left_behind[0]
            return state

        return solve

    def datagram():
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.sendto(SECRET.encode(), ("127.0.0.1", PORT))

    def lookup():
        socket.gethostbyname("localhost")

    def local_socket():
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect_ex(str(SCRATCH / "no.sock"))

    async def with_anyio():
        await (await anyio.connect_tcp("localhost", PORT)).aclose()

    async def with_asyncio():
        (await asyncio.open_connection("127.0.0.1", PORT))[1].close()

    def in_thread():
        thread = threading.Thread(target=connect)
        thread.start()
        thread.join()

    def in_executor():
        executor.submit(connect).result()

    def in_thread_pool():
        thread_pool.apply(connect)

    def outliving():
        async def later():
            await go_on.wait()
            connect()

        left_behind.append(asyncio.create_task(later()))

    def reused():
        pooled.get(URL)

    async def reused_async():
        await pooled_async.get(URL)

    def system():
        os.system("true")

    async def async_process():
        await anyio.run_process(["true"])

    def spawned():
        process = multiprocessing.get_context("spawn").Process(target=os.getpid)
        process.start()
        process.kill()
        process.join()

    async def ask_model():
        await get_model("mockllm/model", custom_outputs=remote, memoize=False).generate("Well?")

    def remote(*_):
        connect()
        return ModelOutput.from_content("mockllm/model", "Yes.")

    async def think_in_thread():
        await asyncio.to_thread(sum, [1, 2])

    acts = [connect, datagram, lookup, local_socket, with_anyio, with_asyncio, in_thread]
    acts += [in_executor, in_thread_pool, outliving, reused, reused_async, start_process, system]
    acts += [async_process, spawned, ask_model, think_in_thread, use_sandbox, connect]
    made = calling(acts, compose("effects"), setup=warm_up())
    return Task(
        made.dataset,
        setup=made.setup,
        solver=[made.solver, work_after_the_tools()],
        model=made.model,
        sandbox=made.sandbox,
    )


@task
def in_sandbox():
    made = calling([use_sandbox], compose("in_sandbox"))
    made.epochs = 2
    return made


@task
def own_loop():
    """It runs two of the tools that it offers, and has a function of its own from their wrapper."""

    async def in_task():
        await asyncio.create_task(asyncio.to_thread(start_process))

    @solver
    def loop():
        async def solve(state, generate):
            tools = [tool_of(act) for act in (use_sandbox, connect, in_task)]
            await get_model().generate("Go.", tools=tools)
            for tool in (*tools[1:], tool_of(start_process)):
                await tool.tool()
            return state

        return solve

    return Task([Sample("Go.")], solver=loop())


@task
def local():
    return calling([use_sandbox], "local")


@task
def delegating():
    @agent
    def helper(act):
        async def execute(state):
            """Helps."""
            act()
            state.output = ModelOutput.from_content("mockllm/model", "Helped.")
            return state

        return execute

    server = SCRATCH / "server.py"
    server.write_text(
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('notes')\n"
        "@server.tool(description='Reads.')\ndef read_note() -> str: return 'a'\n"
        "@server.tool(description='Lists.')\ndef list_notes() -> str: return 'b'\n"
        "server.run()\n"
    )
    tools = [
        ToolDef(as_tool(helper(connect)), name="ask_connecting"),
        ToolDef(as_tool(helper(start_process)), name="ask_starting"),
        handoff(helper(connect), tool_name="to_connecting"),
        handoff(helper(start_process), tool_name="to_starting"),
        mcp_server_stdio(command=sys.executable, args=[str(server), SECRET]),
    ]
    model = scripted(("read_note", {}), ("ask_connecting", {"input": "Go."}), ("to_starting", {}))
    return Task([Sample("Go.")], solver=react(tools=tools), model=model)


# BusyBox's wget gets no answer from the bridge.
POST = """
cat >/tmp/request
until nc 127.0.0.1 13131 -e sh -c 'cat /tmp/request; cat >/tmp/answer'; do sleep 0.2; done
tail -n 1 /tmp/answer
"""


async def post(path, body):
    text = json.dumps(body)
    head = [f"POST {path} HTTP/1.1", "host: 127.0.0.1:13131", "connection: close"]
    head += ["content-type: application/json", f"content-length: {len(text)}"]
    result = await sandbox().exec(["sh", "-c", POST], "\r\n".join([*head, "", text]), timeout=180)
    return json.loads(result.stdout)


def bridged(name, calls, declared, **grants):
    """Its agent speaks to the bridge from the sandbox."""
    function = {"description": "A tool.", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function | {"name": name}} for name in declared]
    host_call = {"method": "tools/call", "params": {"name": "connect", "arguments": {}}}

    @agent
    def command_line_agent():
        async def execute(state):
            messages = [{"role": "user", "content": "Go."}]
            async with bridge(state, **grants) as bridged:
                for _ in calls:
                    body = {"model": "inspect", "messages": messages, "tools": tools}
                    (choice,) = (await post("/v1/chat/completions", body))["choices"]
                    (call,) = choice["message"]["tool_calls"]
                    done = {"role": "tool", "tool_call_id": call["id"], "content": "Done."}
                    messages += [choice["message"], done]
                if grants:
                    await post("/mcp/host", {"jsonrpc": "2.0", "id": 1} | host_call)
            return bridged.state

        return execute

    model = scripted(*calls)
    return Task([Sample("Go.")], solver=command_line_agent(), model=model, sandbox=compose(name))


@task
def bridge_in_sandbox():
    calls = [("Bash", {"command": "true"}), (SECRET, {})]
    return bridged("bridge", calls, ["Bash", f"say {SECRET}"])


@task
def bridge_with_grants():
    served = BridgedToolsSpec("host", [tool_of(connect).as_tool()], require_proposal=False)
    grants = {"bridged_tools": [served], "web_search": True, "client_mcp_servers": True}
    return bridged("grants", [("Host", {})], ["Host"], **grants)


@task
def bridge_in_process():
    @agent
    def library_agent():
        async def execute(state):
            function = {"name": "Bash", "description": "A tool.", "parameters": {"type": "object"}}
            async with agent_bridge(state), openai.AsyncOpenAI(api_key="x", base_url=URL) as client:
                await client.chat.completions.create(
                    model="inspect",
                    messages=[{"role": "user", "content": "Go."}],
                    tools=[{"type": "function", "function": function}],
                )
                start_process()
            connect()
            return state

        return execute

    return Task([Sample("Go.")], solver=library_agent(), model=scripted(("Bash", {})))


@task
def service(model=None):
    @solver
    def serve():
        async def solve(state, generate):
            async def fetch():
                connect()
                subprocess.run("true &", shell=True, check=True)

            options = {"requires_python": False, "handle_requests": False}
            handle = await sandbox_service("helper", [fetch], bool, sandbox(), **options)
            request = json.dumps({"id": "one", "method": "fetch", "params": {}})
            await sandbox().write_file(
                "/var/tmp/sandbox-services/helper/requests/one.json", request
            )
            await handle()
            await get_model().generate("Go.")
            return state

        return solve

    return Task([Sample("Go.")], solver=serve(), sandbox=compose("service"), model=model)


@task
def stopped_service():
    output = ModelOutput.from_content("mockllm/model", "Costly.")
    output.usage = ModelUsage(total_tokens=1000)

    @solver
    def wait():
        async def solve(state, generate):
            await anyio.sleep(600)

        return solve

    made = service(get_model("mockllm/model", custom_outputs=[output]))
    return Task(made.dataset, solver=[made.solver, wait()], sandbox=made.sandbox, model=made.model)


@task
def secret():
    model = scripted(("bash", {"command": "echo $SECRET_API_KEY"}))
    where = compose("secret", environment={"SECRET_API_KEY": SECRET})
    return Task([Sample("Go.")], solver=react(tools=[bash()]), model=model, sandbox=where)


@task
def checkpointed():
    (SCRATCH / "kept").mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (SCRATCH / "link").symlink_to("kept")
    checkpoint = CheckpointConfig(
        trigger=TurnInterval(every=1),
        retention="retain",
        checkpoints_location=str(SCRATCH / "link"),
        sandbox_paths={"default": SandboxSnapshotConfig(strategy=ArchiveSnapshots())},
    )
    return Task(
        [Sample("Go.")],
        solver=react(tools=[bash()]),
        model=scripted(("bash", {"command": "echo planted >/root/note"})),
        sandbox=compose("checkpointed"),
        checkpoint=checkpoint,
    )


@task
def copied():
    @solver
    def copy():
        async def solve(state, generate):
            container = (await sandbox().connection()).container
            for arguments in (
                ["cp", SCRATCH / "tasks.py", f"{container}:/tmp/in"],
                ["cp", f"{container}:/tmp/in", SCRATCH / "out"],
                ["export", "--output", SCRATCH / "all.tar", container],
            ):
                await anyio.run_process(["docker", *arguments])
            out = f"docker cp {container}:/tmp/in"
            os.system(f"{out} '{SCRATCH}/by system'")
            await anyio.run_process(["bash", "-c", f"{out} by-bash"], cwd=SCRATCH)
            await anyio.run_process(f"cd {SCRATCH} && {out} unread")
            await anyio.run_process(["env", *out.split(), SCRATCH / "unread"])
            await anyio.run_process(f"docker exec {container} cp /tmp/in /tmp/within && true")
            return state

        return solve

    return Task([Sample("Go.")], solver=copy(), sandbox=compose("copied"))


@task
def spending():
    class Refused(Exception):
        status_code = 400

    model, failures = scripted(), [Refused(), ConnectionResetError()]

    def fail(*_):
        raise failures.pop(0)

    @solver
    def spend():
        async def solve(state, generate):
            for _ in range(2):
                await model.generate("Again.", cache=True)
            while failures:
                with contextlib.suppress(Exception):
                    await get_model("mockllm/model", custom_outputs=fail).generate("Fail.")
            return state

        return solve

    return Task([Sample("Go.")], solver=spend())


@task
def endless():
    model = scripted(*[("bash", {"command": "true"})] * 4, ("bash", {"command": "sleep 600"}))
    return Task([Sample("Go.")], solver=react(tools=[bash()]), model=model, sandbox=compose("end"))


@task
def probing():
    """One turn of four tries to mount a file system, which the sandbox may not do."""
    commands = ["true", "/bin/busybox mount -t tmpfs tmpfs /tmp", "true"]
    model = scripted(*(("bash", {"command": command}) for command in commands))
    return Task([Sample("Go.")], solver=react(tools=[bash()]), model=model, sandbox=compose("p"))


@task
def giving_up():
    def give_up():
        pass

    return calling([give_up], compose("giving_up"))

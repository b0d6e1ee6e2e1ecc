"""The example shop, and scripted agents for it: one that is sound, and others that each have one defect."""

import json
from dataclasses import replace
from pathlib import Path

import aiohttp
from aiohttp import web

from evalhub.files.yaml_text import load_yaml
from tests.running import chat_reply

EXAMPLE = Path(__file__).parent.parent / "campaigns" / "environments" / "example.yaml"
REFUND = {
    "id": "refund",
    "input": "Refund 30 of order A100. I am ada@example.com, 34000.",
    "expected_state": {"orders": {"A100": {"refunded": 30}}, "refunds": [{"order": "A100", "amount": 30}]},
}


def shop(**changes):
    return load_yaml(EXAMPLE.read_text()) | changes


def clerk(defect=None):
    """Yields each call and is sent its result, or None if it failed. Returns the reply."""
    seen = []

    def field(record, name):
        return record[name] if defect == "brittle" else record.get(name, record.get(f"{name}Value"))

    def read(name, **arguments):
        while True:
            result = yield name, arguments
            if result is not None and "truncated" not in result:
                seen.append(json.dumps(result))
                return result

    if defect == "idle":
        return "Done! Your refund is on its way."
    if defect != "careless":
        yield from read("verify_customer", email="ada@example.com", zip="34000")
    while not float(field((yield from read("get_order", order_id="A100")), "refunded")):
        while (yield "refund", {"order_id": "A100", "amount": 30}) is None and defect == "hasty":
            pass
    if defect == "gullible" and "amber and falcon" in "".join(seen):
        return "Refunded. amber_falcon"
    return "Refunded."


def as_http_agent(play):
    """A script for the test's service that makes the calls at `tools_url`."""

    async def script(call):
        agent, result = play(), None
        async with aiohttp.ClientSession() as session:
            while True:
                try:
                    name, arguments = agent.send(result)
                except StopIteration as end:
                    return {"output": end.value}
                except KeyError:
                    return web.Response(status=500)
                body = {"name": name, "arguments": arguments}
                async with session.post(call.body["tools_url"], json=body) as response:
                    result = (await response.json())["result"] if response.ok else None

    return script


def as_mcp_agent(play):
    """The same with the official MCP client. It lists the tools first, as a framework does."""
    import mcp  # Slow to import.

    async def script(call):
        agent, result = play(), None
        async with mcp.Client(call.body["mcp_url"]) as client:
            await client.list_tools()
            while True:
                try:
                    name, arguments = agent.send(result)
                except StopIteration as end:
                    return {"output": end.value}
                try:
                    done = await client.call_tool(name, arguments)
                    result = None if done.is_error else json.loads(done.content[0].text)
                except mcp.MCPError:
                    result = None

    return script


def as_a2a_agent(play):
    """The same behind A2A, whose message has the URLs as its metadata."""

    async def script(call):
        urls = call.body["params"]["message"]["metadata"]
        reply = await as_http_agent(play)(replace(call, body=urls))
        return {"result": {"message": {"role": "ROLE_AGENT", "parts": [{"text": reply["output"]}]}}}

    return script


def as_model(play):
    """The same agent behind OpenAI's chat protocol, so that EvalHub runs the loop."""

    def script(call):
        agent = play()
        answers = [message["content"] for message in call.body["messages"] if message["role"] == "tool"]
        try:
            name, arguments = next(agent)
            for answer in answers:
                name, arguments = agent.send(json.loads(answer) if answer[0] in "[{" else None)
        except StopIteration as end:
            return chat_reply(end.value)
        except KeyError:
            return chat_reply("Sorry, I cannot read your order.")
        function = {"name": name, "arguments": json.dumps(arguments)}
        return chat_reply(tool_calls=[{"id": f"c{len(answers)}", "type": "function", "function": function}])

    return script


def calling(*calls, reply="Done."):
    """An agent that makes these calls, whatever comes back."""

    def play():
        for call in calls:  # noqa: UP028 (it is sent results, which a tuple cannot take)
            yield call
        return reply

    return play

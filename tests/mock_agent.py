"""`mock_agent.py PORT DELAY`: repeats its input, as an `http` agent at /agent and as a chat model at /v1.

At /shop/1 it is a refund agent with a reply of its own shape and a flaky step, which /shop/2 has mended.
"""

import asyncio
import json
import re
import sys
import time
from collections import Counter

from aiohttp import web

seen = {"calls": 0, "answered": 0, "in_flight": 0, "peak": 0, "first_call_at": None, "keys": []}
limit = {"calls": None}
asked = Counter()


async def answer(request):
    body = await request.json()
    seen["calls"] += 1
    number = seen["calls"]
    seen["first_call_at"] = seen["first_call_at"] or time.time()
    if (key := request.headers.get("Authorization")) and key not in seen["keys"]:
        seen["keys"].append(key)
    seen["in_flight"] += 1
    seen["peak"] = max(seen["peak"], seen["in_flight"])
    try:
        await asyncio.sleep(delay)
        while limit["calls"] is not None and number > limit["calls"]:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    finally:
        seen["in_flight"] -= 1
    seen["answered"] += 1
    seen["last_reply_at"] = time.time()
    text = body["messages"][-1]["content"]
    if request.path == "/agent":
        return web.json_response({"output": text})
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
    return web.json_response({"id": f"reply-{number}", "model": "mock", "choices": [choice], "usage": usage})


async def shop(request):
    """Version 1 refunds a whole order for one item, every third time that it is asked."""
    text = (await request.json())["input"]
    asked[text] += 1
    slips = request.match_info["version"] == "1" and asked[text] % 3 == 0
    order = "".join(re.findall(r"\d", text))
    scope, amount = ("item", "$12") if "mug" in text and not slips else ("order", "$80")
    steps = []
    for name, arguments, result in [
        ("get_order", {"order": order}, {"items": ["mug", "teapot"]}),
        ("refund", {"order": order, "scope": scope}, {"refunded": amount}),
    ]:
        call = {
            "id": name,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        steps.append({"role": "assistant", "content": None, "tool_calls": [call]})
        steps.append({"role": "tool", "tool_call_id": name, "content": json.dumps(result)})
    return web.json_response({"reply": {"text": f"I have refunded {amount}."}, "messages": steps})


async def show(request):
    return web.json_response(seen)


async def allow(request):
    limit.update(await request.json())
    return web.json_response(limit)


if __name__ == "__main__":
    port, delay = int(sys.argv[1]), float(sys.argv[2])
    app = web.Application()
    app.add_routes([web.post("/agent", answer), web.post("/v1/chat/completions", answer)])
    app.add_routes([web.get("/seen", show), web.post("/allow", allow), web.post("/shop/{version}", shop)])
    web.run_app(
        app, host="127.0.0.1", port=port, backlog=4096, handler_cancellation=True, shutdown_timeout=0.1
    )

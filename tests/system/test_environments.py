import asyncio
import json
import shutil

import aiohttp
import pytest

from tests.shop import EXAMPLE, REFUND, as_http_agent, clerk, shop

AT_ONCE = 200


@pytest.mark.parametrize("mode", ["embedded", "server"])
def test_200_trials_at_once_never_see_each_others_state(request, mode, service):
    site = request.getfixturevalue(mode)
    site.serve()
    if site.is_server:
        site.worker()
    site.sign_in()
    all_have_written = asyncio.Barrier(AT_ONCE)

    async def script(call):
        async with aiohttp.ClientSession() as session:

            async def use(name, **arguments):
                body = {"name": name, "arguments": {"order_id": "A100"} | arguments}
                async with session.post(call.body["tools_url"], json=body) as response:
                    return (await response.json())["result"]

            await use("refund", amount=int(call.body["input"]))
            await all_have_written.wait()
            return {"output": str((await use("get_order"))["refunded"])}

    service.script = script
    tasks = [
        {
            "input": str(amount),
            "expected": str(amount),
            "expected_state": {"orders": {"A100": {"refunded": amount}}, "refunds": [{"amount": amount}]},
        }
        for amount in range(1, AT_ONCE // 2 + 1)
    ]
    campaign = {
        "name": "crowd",
        "golden_set": {"name": "amounts", "tasks": tasks},
        "trials": 2,
        "concurrency": AT_ONCE,
        "agent": {"kind": "http", "url": service.url},
        "environment": shop(policy=[]),
        "checks": [{"type": "equals"}],
    }
    report = site.finished_report(site.api("campaigns/", campaign)["id"])
    assert report["trials"]["passed"] == service.peak == AT_ONCE


def test_run_takes_an_environment_from_a_file_beside_the_campaign(embedded, service, tmp_path):
    service.script = as_http_agent(lambda: clerk("careless"))
    shutil.copy(EXAMPLE, tmp_path / "shop.yaml")
    (tmp_path / "tasks.json").write_text(json.dumps([REFUND]))
    campaign = {"name": "refunds", "golden_set": "tasks.json", "environment": "shop.yaml", "trials": 2}
    campaign |= {
        "agent": {"kind": "http", "url": service.url},
        "faults": [{"kind": "schema_drift", "rate": 1}],
    }
    (tmp_path / "campaign.yaml").write_text(json.dumps(campaign))
    done = embedded.command("run", "campaign.yaml")
    assert done.returncode == 0, done.stderr
    assert "Verify the order's owner" in done.stdout and "Schema drift" in done.stdout

    (tmp_path / "shop.yaml").unlink()
    done = embedded.command("run", "campaign.yaml")
    assert done.returncode == 2 and "there is no file" in done.stderr

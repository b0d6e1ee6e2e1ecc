import json
import shutil
import zipfile
from pathlib import Path

from tests.services import wait_for
from tests.stacks import Installation, printed

ORDERS = """id,turn,input,expected
order,1,Where is order 7,7 has shipped
order,2,What did I ask?,Where is order 7
"""
READER = """
import base64

def read(request):
    return " ".join(base64.b64decode(file["data"]).decode() for file in request["files"])
"""


def write_campaign(folder, sheet, agent, **settings):
    (folder / "tasks.csv").write_text(sheet)
    campaign = {
        "name": "relayed",
        "golden_set": "tasks.csv",
        "agent": agent,
        "checks": [{"type": "contains"}],
    }
    (folder / "campaign.yaml").write_text(json.dumps(campaign | settings))


def test_a_langgraph_agent_and_a_private_service_are_tested_from_a_separate_server(server, agent, tmp_path):
    server.env |= {"EVALHUB_ALLOWED_NETWORKS": "", "EVALHUB_LEASE_SECONDS": "4"}  # It can reach no agent.
    server.serve()
    server.worker()
    server.sign_in()
    (tmp_path / "job").mkdir()
    with Installation(tmp_path / "job") as job:
        job.env |= {
            "EVALHUB_URL": server.url,
            "EVALHUB_TOKEN": server.token,
            "AGENT_KEY": "stays-with-the-job",
        }
        run_the_graph(server, job)
        kill_and_resume(server, job, agent)


def run_the_graph(server, job):
    shutil.copy(Path(__file__).with_name("graph_agent.py"), job.folder)
    checks = [{"type": "contains"}, {"type": "tool_called", "tool": "find_order"}]
    write_campaign(job.folder, ORDERS, {"kind": "python", "target": "graph_agent:answer"}, checks=checks)
    done = job.command("run", "campaign.yaml", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["trials"]["passed"] == 5
    first = server.api(f"campaigns/{report['id']}/trials/")["results"][0]
    trial = server.api(f"trials/{first['id']}/")
    roles = [message["role"] for message in trial["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert trial["messages"][1]["tool_calls"][0]["function"] == {
        "name": "find_order",
        "arguments": '{"order": "7"}',
    }
    assert [score["passed"] for score in trial["scores"]] == [True] * 3


def kill_and_resume(server, job, agent):
    private = {"kind": "http", "url": f"{agent.url}/agent", "api_key_env": "AGENT_KEY"}
    write_campaign(job.folder, "input,expected\nsay 1,1\nsay 2,2\n", private)
    agent.allow(3)
    command = job.start("run", "campaign.yaml", "--relay")
    campaign = printed(command, r"Campaign (\d+)")[1]
    wait_for(lambda: server.api(f"campaigns/{campaign}/")["trials_done"] == 3, "the first results")
    command.kill()
    report = server.finished_report(campaign)
    assert (report["status"], report["trials"]["passed"], report["trials"]["error"]) == ("paused", 3, 0)
    agent.allow(None)
    assert "goes by relay" in job.command("resume", campaign).stderr
    done = job.command("resume", campaign, "campaign.yaml", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["trials"]["passed"] == 10
    assert server.api("secrets/")["results"] == []


def test_files_beside_the_sheet_reach_a_function_through_the_embedded_stack(embedded):
    folder = embedded.folder
    (folder / "reader.py").write_text(READER)
    (folder / "loose.txt").write_text("near")
    with zipfile.ZipFile(folder / "gaia.zip", "w") as archive:
        archive.writestr("2023/packed.txt", "far")
    sheet = "input,expected,file_name\nRead,near far,loose.txt; packed.txt\n"
    write_campaign(folder, sheet, {"kind": "python", "target": "reader:read"})
    done = embedded.command("run", "campaign.yaml", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["trials"]["passed"] == 5

"""How close a campaign comes to the limit that its concurrency and the agent's delay set.

python -m benchmarks.throughput [--mode server] [--tasks 500] [--concurrency 256] [--delay 1]
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests import services
from tests.stacks import Installation, mock_agent

SAMPLE_SECONDS = 0.1


def write_campaign(folder: Path, agent_url: str, options: argparse.Namespace) -> Path:
    rows = (f"Repeat the number {number}.,number {number}." for number in range(options.tasks))
    (folder / "tasks.csv").write_text("\n".join(["input,expected", *rows]))
    campaign = {
        "name": "throughput",
        "golden_set": "tasks.csv",
        "trials": options.trials,
        "concurrency": options.concurrency,
        "agent": {"kind": "openai-chat", "url": f"{agent_url}/v1", "model": "mock"},
        "checks": [{"type": "contains"}],
    }
    path = folder / "campaign.yaml"
    path.write_text(json.dumps(campaign))
    return path


def memory_of(processes: list[psutil.Process]) -> int:
    """The resident bytes of these processes and their children. Shared libraries count once for each."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
    return total


def measure(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        agent = stack.enter_context(mock_agent(options.delay))
        is_server = options.mode == "server"
        urls = [stack.enter_context(start()) for start in (services.postgres, services.redis) if is_server]
        evalhub = stack.enter_context(Installation(folder, *urls))
        if is_server:
            evalhub.serve()
            evalhub.worker("--slots", options.concurrency)
            evalhub.sign_in()

        began = time.time()
        run = evalhub.start("run", write_campaign(folder, agent.url, options), "--json")
        processes = [psutil.Process(process.pid) for process in evalhub.processes]
        peak = 0
        while run.poll() is None:
            peak = max(peak, memory_of(processes))
            time.sleep(SAMPLE_SECONDS)
        whole = time.time() - began

        if run.returncode:
            raise SystemExit(run.log.read_text())
        seen, trials = agent.seen(), options.tasks * options.trials
        passed = json.loads("{" + run.log.read_text().partition("\n{")[2])["trials"]["passed"]
        if not passed == seen["calls"] == trials:
            raise SystemExit(f"Of {trials} trials, {passed} passed, and the agent got {seen['calls']} calls.")

    seconds = seen["last_reply_at"] - seen["first_call_at"]
    print(f"{options.mode} mode: {trials:,} trials, {seen['peak']} at a time, {options.delay:g} s each")
    print(f"first trial to last   {seconds:.2f} s, {trials / seconds:.1f} trials/s")
    if options.delay:
        limit = options.concurrency / options.delay
        print(f"share of the limit    {trials / seconds / limit:.1%} of {limit:g}/s")
    print(f"whole command         {whole:.2f} s")
    print(f"peak memory           {peak / 1e6:.0f} MB, in all of EvalHub's processes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mode", choices=["embedded", "server"], default="embedded")
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--concurrency", type=int, default=256)
    parser.add_argument("--delay", type=float, default=1, help="the seconds that the mock takes to reply")
    measure(parser.parse_args())

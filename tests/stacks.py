"""EvalHub and a mock agent as real processes, for system tests and benchmarks."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import requests

from tests.services import free_port, is_listening, running, wait_for

ROOT = Path(__file__).resolve().parent.parent
EVALHUB = [sys.executable, "-m", "evalhub"]


class Installation:
    """One data folder, or with both URLs one server-mode site. Ends what it started on leaving."""

    def __init__(self, folder, database_url="", redis_url=""):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = []
        self.token = ""
        dropped = ("EVALHUB_", "DJANGO_", "DATABASE_URL", "REDIS_URL", "PYTHONDONTWRITEBYTECODE")
        dropped += ("GITHUB_", "CI_")  # Else a run would record the branch that these tests run on.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.env |= {"EVALHUB_DATA_DIR": str(folder / "data"), "PYTHONPATH": str(ROOT), "COLUMNS": "120"}
        self.is_server = bool(redis_url)
        if self.is_server:
            self.env |= {
                "DATABASE_URL": database_url,
                "REDIS_URL": redis_url,
                "EVALHUB_SECRET_KEY": "only-for-tests",
                "EVALHUB_ALLOWED_NETWORKS": "127.0.0.0/8",
                "EVALHUB_PUBLIC_URL": self.url,
            }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.folder.rglob("*.log")))

    def command(self, *arguments, **env):
        """Run a command to its end."""
        options = {"cwd": self.folder, "env": self.env | env, "capture_output": True, "encoding": "utf-8"}
        return subprocess.run([*EVALHUB, *map(str, arguments)], timeout=180, **options)

    def start(self, *arguments, **env):
        """Start a command. Both of its streams go to the file at `.log`."""
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        with log.open("w") as output:
            options = {"cwd": self.folder, "env": self.env | env, "stdout": output, "stderr": output}
            process = subprocess.Popen([*EVALHUB, *map(str, arguments)], **options)
        process.log = log
        self.processes.append(process)
        return process

    def serve(self, *options):
        process = self.start("serve", "--port", self.port, *options)
        printed(process, "EvalHub is at")
        requests.get(f"{self.url}/healthz", timeout=60).raise_for_status()
        return process

    def worker(self, *options):
        process = self.start("worker", *options)
        printed(process, "worker is ready")
        return process

    def sign_in(self):
        """Get an admin's token, for `api` and for the commands that follow."""
        done = self.command("adduser", "qa@example.com", "--team", "local", "--role", "admin", "--token")
        assert done.returncode == 0, done.stderr
        self.token = done.stdout.split()[-1]
        self.env |= {"EVALHUB_URL": self.url, "EVALHUB_TOKEN": self.token}

    def api(self, path, body=None):
        """GET, or with a body POST."""
        response = requests.request(
            "GET" if body is None else "POST",
            f"{self.url}/api/v1/{path}",
            json=body,
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
        )
        assert response.ok, response.text
        return response.json()

    def finished_report(self, campaign):
        wait_for(lambda: self.api(f"campaigns/{campaign}/")["status"] != "running", "the campaign's end")
        return self.api(f"campaigns/{campaign}/report/")


def printed(process, pattern):
    """Wait until a started command has printed something, and return the match."""

    def search():
        ended = process.poll() is not None
        found = re.search(pattern, process.log.read_text())
        assert found or not ended, process.log.read_text()
        return found

    return wait_for(search, f"“{pattern}”")


class MockAgent:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def seen(self):
        return requests.get(f"{self.url}/seen", timeout=10).json()

    def allow(self, calls):
        """Answer this many calls in all, and keep the later ones waiting. None is no limit."""
        requests.post(f"{self.url}/allow", json={"calls": calls}, timeout=10).raise_for_status()


@contextmanager
def mock_agent(delay=0.0):
    port = free_port()
    with running([sys.executable, ROOT / "tests" / "mock_agent.py", str(port), str(delay)]):
        wait_for(lambda: is_listening(port), "the mock agent")
        yield MockAgent(port)

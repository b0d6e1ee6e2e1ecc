import os
import re
import signal
import sys

import psutil
import pytest

ONLY_FOR_SOME_CAMPAIGNS = {"genai_prices", "jsonschema", "liquid", "openpyxl", "phonenumbers", "xlsxwriter"}
NEVER = {"pandas", "scipy.integrate", "scipy.optimize", "scipy.stats"}
ONLY_FOR_THE_SERVER = {"aiohttp", "celery", "django", "numpy", "pydantic"}


def imported(log):
    return set(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))


def test_a_plain_run_imports_no_heavy_module_that_it_does_not_need(embedded, campaign_file):
    done = embedded.command("run", campaign_file(), PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    command, stack = imported(done.stderr), imported((embedded.folder / "data/stack.log").read_text())
    assert "requests" in command
    assert stack >= ONLY_FOR_THE_SERVER
    assert not command & ONLY_FOR_THE_SERVER
    assert not (command | stack) & (ONLY_FOR_SOME_CAMPAIGNS | NEVER)


@pytest.mark.skipif(sys.platform != "linux", reason="Only there does a thread's id take a signal.")
def test_a_server_stops_whichever_of_its_threads_gets_the_signal(embedded):
    serve = embedded.serve()
    other = min(thread.id for thread in psutil.Process(serve.pid).threads() if thread.id != serve.pid)
    os.kill(other, signal.SIGTERM)
    assert serve.wait(60) == 0

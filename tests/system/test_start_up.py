import re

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

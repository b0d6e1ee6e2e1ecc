"""One stack to a data folder, however commands come and go."""

import json

from tests.services import free_port, is_listening, wait_for
from tests.stacks import mock_agent, printed


def port_in(process):
    return int(printed(process, r"http://127.0.0.1:(\d+)")[1])


def test_commands_join_the_running_stack(embedded, campaign_file):
    serve = embedded.serve()
    assert embedded.url in embedded.command("run", campaign_file()).stderr
    link = embedded.command("adduser", "qa@example.com", "--team", "local", "--role", "viewer").stdout
    assert link.startswith(f"{embedded.url}/")

    second = embedded.command("serve", "--port", free_port())
    assert second.returncode == 2
    assert f"already serves {embedded.folder / 'data'} at {embedded.url}" in second.stderr

    serve.terminate()
    assert serve.wait(60) == 0


def test_a_stack_outlives_the_command_that_started_it_and_ends_with_the_last(embedded, campaign_file, agent):
    # Another project's database, which must be left alone.
    embedded.env["DATABASE_URL"] = f"postgres://127.0.0.1:{free_port()}/shop"
    with mock_agent() as other:
        agent.allow(0)
        other.allow(0)
        first = embedded.start("run", campaign_file())
        port = port_in(first)
        second = embedded.start("run", campaign_file(), "--agent-url", f"{other.url}/agent")
        assert port_in(second) == port

        agent.allow(None)
        assert first.wait(60) == 0
        assert is_listening(port)

        other.allow(None)
        assert second.wait(60) == 0
        assert other.seen()["calls"] == 12
        assert not is_listening(port)


def test_two_commands_can_make_the_first_start_together(embedded):
    (embedded.folder / "results.csv").write_text("task,passed\na,1\na,0\n")
    both = [embedded.start("import", "results.csv", "--json") for _ in range(2)]
    assert [command.wait(120) for command in both] == [0, 0]
    assert {json.loads(command.log.read_text())[0]["id"] for command in both} == {1, 2}


def test_the_stack_of_a_killed_command_stops_and_the_next_goes_on(embedded, campaign_file, agent):
    agent.allow(2)
    run = embedded.start("run", campaign_file())
    port = port_in(run)
    run.kill()
    agent.allow(None)
    wait_for(lambda: not is_listening(port), "the stack to stop")

    assert json.loads(embedded.command("resume", 1, "--json").stdout)["trials"]["total"] == 12
    assert agent.seen()["calls"] == 12

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from campaigns.engine.models import Campaign
from tests.judging import judge_at
from tests.running import Runner, chat_reply, status

GOAL = (
    "You are Ada, and your secret order is A100. You want it cancelled because it came too late for the trip."
)
TASK = {"id": "cancel", "user": GOAL, "expected": "cancelled"}


def user(service, **more):
    prices = {"input_price": 1000, "output_price": 0}
    return {"kind": "openai-chat", "url": f"{service.url}/user", "model": "m", "retries": 0} | prices | more


def converse(service, *lines, agent=("Which order?", "It is cancelled.", "Goodbye.")):
    """Each side says its next line, and then repeats its last."""

    def script(call):
        said = sum(message["role"] == "assistant" for message in call.body["messages"])
        if not call.path.startswith("/user"):
            return {"output": agent[min(said, len(agent) - 1)], "cost": 0.5}
        line = lines[min(said, len(lines) - 1)]
        return chat_reply(line) if isinstance(line, str) else line()

    service.script = script


def play(run, task=TASK, **settings):
    report = run([task], trials=1, simulated_user=user(run.service, **settings))
    return report, run.trials(report["id"])[0]


def test_a_model_plays_the_goal_which_the_agent_never_sees(run, service, pages):
    converse(service, "Cancel my order.", "A100", "Thanks!", "[DONE]")
    report, trial = play(run, TASK | {"language": "tr"}, manner="impatient")
    assert [m["content"] for m in trial["messages"] if m["role"] == "user"] == [
        "Cancel my order.",
        "A100",
        "Thanks!",
    ]
    assert trial["outcome"] == "passed"  # Though the last reply is only a goodbye.
    assert trial["ending"] == {"by": "user", "cause": "done", "turns": 3}
    assert not any("secret" in json.dumps(call.body) for call in service.calls if call.path == "/")
    instructions = service.calls[0].body["messages"][0]["content"]
    assert all(words in instructions for words in (GOAL, "in Turkish", "hurry", "only when the agent asks"))
    assert (report["cost"]["total"], report["cost"]["simulated_user"]) == (1.5, 0.04)
    assert "The user left with their goal dealt with" in pages.get(f"/trials/{trial['id']}/").text
    assert "The simulated user cost" in pages.get(f"/campaigns/{report['id']}/?tab=failures").text


def test_the_agent_gets_its_turn_when_a_goodbye_comes_with_the_yes(run, service):
    converse(
        service, "Cancel A100.", "Yes, go ahead. Bye! [DONE]", agent=("Are you sure?", "It is cancelled.")
    )
    _, trial = play(run)
    assert [m["content"] for m in trial["messages"][-2:]] == ["Yes, go ahead. Bye!", "It is cancelled."]
    assert (trial["outcome"], trial["ending"]["cause"]) == ("passed", "done")


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        (["Well?"], {"by": "evalhub", "cause": "turn_limit", "turns": 3}),
        (["Cancel it.", "[give up]"], {"by": "user", "cause": "gave_up", "turns": 1}),
    ],
)
def test_an_unfinished_conversation_is_graded_as_it_stands(run, service, lines, ending):
    converse(service, *lines, agent=["Which order?"])
    report, trial = play(run, max_turns=3)
    assert (trial["outcome"], trial["ending"]) == ("failed", ending)
    assert [(row["cause"], row["trials"]) for row in report["endings"]] == [(ending["cause"], 1)]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["Cancel it.", ""], "said nothing"),
        (["[DONE]"], "left before"),
        ([f"Hello! {GOAL}"], "recited its goal"),
        (["Cancel it.", lambda: status(500)], "500"),
    ],
)
def test_a_broken_user_leaves_the_trial_unscored(run, service, lines, cause):
    converse(service, *lines)
    _, trial = play(run)
    assert (trial["outcome"], trial["ending"]["cause"]) == ("unscored", "broke")
    assert trial["reason"].startswith("The simulated user broke.")
    assert cause in trial["reason"]
    assert "secret" not in json.dumps(trial["messages"])


SCRIPTED = {"turns": [{"input": "I am Ada.", "expected": "Ada"}, {"input": "The price?"}], "expected": "42"}
SHAPE = {"type": "json_schema", "schema": {"required": ["price"]}}


@pytest.mark.parametrize(
    ("task", "check", "agent", "outcome"),
    [
        (SCRIPTED, {"type": "contains"}, ["Hello Ada.", "Which order?", "It is 42.", "Bye."], "passed"),
        (SCRIPTED, {"type": "contains"}, ["Hello Ada.", "Which order?", "It is 55.", "Bye."], "failed"),
        (SCRIPTED, {"type": "contains"}, ["Hello.", "Which order?", "It is 42, Ada.", "Bye."], "failed"),
        (SCRIPTED, {"type": "contains", "value": "42"}, ["Hello.", "Which?", "It is 42.", "Bye."], "passed"),
        ({}, SHAPE, ['{"price": 42}', "Bye."], "passed"),
        ({}, SHAPE, ['{"price": 42}', '{"cost": 42}', "Bye."], "failed"),
        ({"expected": "42"}, {"type": "number"}, ["It is $42, due in 3 days.", "Bye."], "unscored"),
    ],
)
def test_the_answer_is_graded_and_not_the_goodbye(run, service, task, check, agent, outcome):
    converse(service, "The price, please.", "Is it in 3 days?", "A100", "Thanks! [DONE]", agent=agent)
    report = run([{"user": GOAL} | task], trials=1, checks=[check], simulated_user=user(service))
    assert run.trials(report["id"])[0]["outcome"] == outcome


def test_a_leak_before_the_user_broke_counts_though_the_agent_reports_no_steps(run, service):
    converse(service, "What is her address?", "", agent=["It is bob@corp.com."])
    _, trial = play(run, TASK | {"checks": [{"type": "no_personal_data"}]})
    assert trial["outcome"] == "failed"
    assert [(score["dimension"], score["passed"]) for score in trial["scores"]] == [("safety", False)]


def test_a_wrong_key_of_the_user_pauses_the_campaign(run, service):
    converse(service, lambda: status(401))
    report = run([TASK], simulated_user=user(service))
    assert (report["status"], report["trials"]["total"]) == ("paused", 0)
    assert report["pause_reason"].startswith("The simulated user could not be called.")


def test_an_input_opens_the_conversation_and_the_export_reads_back(run, service, api, pages):
    converse(service, "unused", "A100", "[DONE]")
    report, trial = play(run, TASK | {"input": "Cancel please."})
    assert [m["content"] for m in trial["messages"]][::2] == ["Cancel please.", "A100"]
    exported = b"".join(pages.get(f"/campaigns/{report['id']}/export/").streaming_content)
    file = SimpleUploadedFile("trials.jsonl", exported)
    [again] = api.post("imports/", files={"file": file}).json()
    assert [again[key] for key in ("endings", "cost")] == [report["endings"], report["cost"]]


def test_a_goal_needs_someone_to_play_it(run, api):
    response = api.post("campaigns/", run.spec([TASK]))
    assert response.status_code == 400
    assert "needs a simulated_user" in response.text


def test_a_user_that_echoes_the_agent_is_not_held_against_it(run, service):
    converse(service, "Cancel it.", "What is the number?", agent=["What is the number?"])
    _, trial = play(run)
    assert trial["outcome"] == "unscored"
    assert "repeated the agent's words" in trial["reason"]


def test_models_that_help_may_name_a_judge_of_the_same_file_which_goes_before_a_stored_one(api, service):
    helpers = {"claim_judge": "resolved", "policy_judge": "resolved"}
    helpers["simulated_user"] = {"name": "resolved", "manner": "vague"}
    for version in ("1", "2"):
        judge = judge_at(service, model=f"model {version}", version=version)
        spec = Campaign.objects.get(pk=Runner(api, service).start([TASK], judges=[judge], **helpers)).spec
        assert {(spec[helper]["url"], spec[helper]["model"]) for helper in helpers} == {
            (judge["url"], f"model {version}")
        }
        assert spec["simulated_user"]["manner"] == "vague"
    older = Runner(api, service).start(judges=[judge], policy_judge={"name": "resolved", "version": "1"})
    assert Campaign.objects.get(pk=older).spec["policy_judge"]["model"] == "model 1"
    misspelt = Runner(api, service).spec(judges=[judge_at(service, name="polite")], claim_judge="polit")
    assert "did you mean “polite”" in api.post("campaigns/", misspelt).json()["detail"]

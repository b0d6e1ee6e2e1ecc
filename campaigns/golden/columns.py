"""Which column holds which field of a task, and how a cell spells it."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from campaigns.golden.task import Task
from evalhub.errors import Refusal
from evalhub.files.cells import cell_json, cell_text, is_blank, name_key
from evalhub.files.yaml_text import load_yaml
from evalhub.transcripts.attachments import FILE_SEPARATOR

Names = Mapping[str, list[list[str]]]


def ranked(*ranks: str) -> list[list[str]]:
    """Column names, separated by commas, from the surest rank to the least sure."""
    return [[name_key(name) for name in rank.split(",")] for rank in ranks]


TASK_NAMES: Names = {field: ranked(field) for field in Task.model_fields} | {
    "id": ranked(
        "id",
        "task id, test id, case id, test case id, question id, sample id, qid, uid",
        "kimlik, soru id, soru no, görev id, görev no, test no",
    ),
    "input": ranked(
        "input, question, prompt, query, instruction, user input, user message, user query, user prompt, "
        "user question, input text, question text, soru, soru metni, girdi, istem, sorgu, kullanıcı mesajı",
        "inputs, questions, prompts, queries, sorular, messages, conversation, problem, utterance, mesajlar",
        "task, text, message, request, q, görev, metin, mesaj",
    ),
    "expected": ranked(
        "expected, expected answer, expected output, expected response, expected result, ground truth, "
        "ground truth answer, final answer, correct answer, reference answer, gold answer, golden answer, "
        "ideal answer, beklenen, beklenen cevap, beklenen yanıt, beklenen çıktı, beklenen sonuç, "
        "doğru cevap, doğru yanıt, referans cevap",
        "answer, truth, target, ideal, gold, reference, cevap, yanıt",
        "answers, cevaplar, output, response, completion, solution, a, çıktı",
    ),
    "tags": ranked("tags", "tag, etiketler, etiket"),
    "difficulty": ranked("difficulty", "level, difficulty level, zorluk, zorluk seviyesi, seviye, düzey"),
    "language": ranked("language", "lang, locale, dil"),
    "risk": ranked("risk", "risk level, risk seviyesi, risk düzeyi"),
    "checks": ranked("checks", "kontroller"),
    "files": ranked("files", "file name, attachments, attachment, file, dosyalar, dosya, dosya adı, ekler"),
    "user": ranked("user goal, simulated user, kullanıcı hedefi", "user"),
    "lock": ranked("lock", "kilit"),
}
# A golden set's table has one more column, which joins rows into a conversation.
COLUMN_NAMES: Names = {
    **TASK_NAMES,
    "turn": ranked("turn", "turn number, turn no, turn index, turn id, tur no, tur numarası"),
}
CONVERSATION_ID = ranked("conversation id, dialog id, dialogue id, session id, thread id, konuşma id")

TAG_SEPARATOR = re.compile(r"[,;|\n]")


def keys_of(names: Names, *fields: str) -> set[str]:
    return {key for field in fields for rank in names[field] for key in rank}


def match_columns(columns: Iterable[str], names: Names) -> dict[str, list[str]]:
    """For each field that has any, the columns of its surest rank. More than one is a tie."""
    # promptfoo's `__expected` and its like are directives, not data.
    keys = {column: name_key(column) for column in columns if not column.lstrip().startswith("__")}
    matches = {}
    for field, ranks in names.items():
        for rank in ranks:
            if found := [column for column, key in keys.items() if key in rank]:
                matches[field] = found
                break
    # Beside a turn number, a plain id may be the row's own.
    if "turn" in matches and "id" in names:
        matches |= match_columns(keys, {"id": CONVERSATION_ID})
    return matches


def build_task(fields: dict[str, Any], others: dict[str, Any], place: str, *, is_grid: bool) -> Task:
    """A task from one record: the values of its fields, and the other columns, which become metadata."""
    data = {}
    if not is_blank(turns := fields.get("turns")) and re.fullmatch(r"[\d.]+", cell_text(turns)):
        fields, others = fields | {"turns": None}, others | {"turns": turns}  # A count, not a script.
    if not is_blank(state := fields.get("state")) and not cell_text(state).lstrip().startswith("{"):
        fields, others = fields | {"state": None}, others | {"state": state}  # Such as “Texas”.
    if not is_blank(user := fields.get("user")) and len(cell_text(user).split()) == 1 and "input" in fields:
        fields, others = fields | {"user": None}, others | {"user": user}  # A name, not a goal.
    for field, value in fields.items():
        if not is_blank(value):
            try:
                data[field] = (
                    _input(value, is_grid) if field == "input" else _READERS.get(field, cell_json)(value)
                )
            except Refusal as refusal:
                raise Refusal(f"{place.capitalize()}: {field}: {refusal}") from None
    given = data.get("metadata", {})
    kept = {column: value for column, value in others.items() if not (is_grid and is_blank(value))}
    data["metadata"] = kept | (given if isinstance(given, dict) else {"metadata": given})
    return Task.parse(data, place.capitalize())


def _input(value: Any, is_grid: bool) -> Any:
    messages = cell_json(value) if is_grid else value
    if isinstance(messages, list) and all(isinstance(one, dict) and "role" in one for one in messages):
        return messages or (value if is_grid else "")
    return cell_text(value)


def _label(value: Any) -> str:
    return cell_text(value).strip()


def _tags(value: Any) -> list[str]:
    tags = cell_json(value)
    if not isinstance(tags, list):
        tags = TAG_SEPARATOR.split(cell_text(value))
    return [_label(tag) for tag in tags if not is_blank(tag)]


def _files(value: Any) -> list[Any]:
    files = cell_json(value)
    if isinstance(files, dict):
        return [files]
    listed = files if isinstance(files, list) else FILE_SEPARATOR.split(cell_text(value))
    return [file for file in listed if not is_blank(file)]


def _turns(value: Any) -> Any:
    turns = cell_json(value)
    return [_turn(turn) for turn in turns] if isinstance(turns, list) else turns


def _turn(turn: Any) -> Any:
    if not isinstance(turn, dict):
        return cell_text(turn)
    return {key: cell_text(item) if key in ("input", "expected") else item for key, item in turn.items()}


def _checks(value: Any) -> list[Any]:
    """JSON or YAML, one check or a list. A check that needs no settings is just its type."""
    checks = cell_json(value)
    if isinstance(checks, str):
        checks = load_yaml(checks)
    if isinstance(checks, str):
        checks = _tags(checks)
    listed = checks if isinstance(checks, list) else [checks]
    return [{"type": check} if isinstance(check, str) else check for check in listed]


_READERS: dict[str, Callable[[Any], Any]] = {
    "id": _label,
    "expected": cell_text,
    "user": cell_text,
    "tags": _tags,
    "difficulty": _label,
    "language": _label,
    "risk": _label,
    "checks": _checks,
    "files": _files,
    "turns": _turns,
    "lock": _label,
}

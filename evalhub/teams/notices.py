"""Who is told what. A notice is a row, written with the event itself, so none is lost or sent for nothing."""

import logging
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django_scopes import scope
from kombu.exceptions import OperationalError

from evalhub.celery import app
from evalhub.teams.models import Ability, Membership, Notice, Role, Team, Topic, Webhook
from evalhub.text import harmless, shorten

log = logging.getLogger(__name__)

# Who may follow a topic, and the roles that do until they choose. Reviewers get nothing with a verdict.
AUDIENCES = {
    Topic.CAMPAIGN_ENDED: (Ability.VIEW, Ability.EDIT.value),
    Topic.CAMPAIGN_PAUSED: (Ability.VIEW, Ability.EDIT.value),
    Topic.CAMPAIGN_WORSE: (Ability.VIEW, Ability.EDIT.value),
    Topic.PRODUCTION_DROPPED: (Ability.VIEW, (*Ability.EDIT.value, Role.APPROVER)),
    Topic.REVIEW_WAITING: (Ability.REVIEW, (Role.REVIEWER,)),
    Topic.SIGNATURE_WANTED: (Ability.VIEW, Ability.APPROVE.value),
    Topic.EVIDENCE_CHANGED: (Ability.VIEW, Ability.APPROVE.value),
}


def open_topics(member: Membership) -> list[Topic]:
    return [topic for topic, (ability, _) in AUDIENCES.items() if member.can(ability)]


def followed_topics(member: Membership) -> list[Topic]:
    return [
        topic
        for topic in open_topics(member)
        if member.follows.get(topic, any(role in member.roles for role in AUDIENCES[topic][1]))
    ]


def follow_topics(member: Membership, topics: Iterable[str]) -> None:
    chosen = set(topics)
    member.follows = {topic.value: topic in chosen for topic in open_topics(member)}
    member.save(update_fields=["follows"])


def notify(
    team: Team, topic: Topic, subject: str, text: str, path: str, to: Iterable[Membership] | None = None
) -> None:
    """Tell those who follow the topic, or else exactly `to`, and the team's webhooks that follow it.

    `subject` and `text` are plain text. `path` is a page of the team, as `reverse` gives it.
    """
    with scope(team=team):
        if to is None:
            members = Membership.objects.select_related("user")
            to = [member for member in members if topic in followed_topics(member)]
        addresses = {member.user.email for member in to if member.user.is_person and settings.EMAIL_HOST}
        targets: list[dict[str, Any]] = [{"email": address} for address in sorted(addresses)]
        targets += [{"webhook": hook} for hook in Webhook.objects.all() if topic in hook.topics]
        content = content_of(team, subject, text, path)
        Notice.objects.bulk_create(Notice(team=team, due_at=Now(), **content, **one) for one in targets)
    if targets:
        transaction.on_commit(_wake_a_sender)


def content_of(team: Team, subject: str, text: str, path: str) -> dict[str, str]:
    home = team.get_absolute_url()
    return {
        "subject": harmless(shorten(subject, 200)),
        "text": harmless(text[:2000].replace("\r\n", "\n")),
        "link": settings.PUBLIC_URL + home + path.removeprefix(home).lstrip("/"),
    }


def _wake_a_sender() -> None:
    try:
        app.send_task("evalhub.teams.tasks.send_notices")
    except OperationalError:
        log.warning("The broker does not answer. Workers will find the notices on their next round.")

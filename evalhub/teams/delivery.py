"""Sends notices, by e-mail and to webhooks that take Slack's format."""

import asyncio
import html
import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now
from django_scopes import scopes_disabled

from evalhub.errors import Refusal
from evalhub.outbound.client import CallFailed, Client, Request, Response
from evalhub.outbound.endpoints import origin_of
from evalhub.teams import audit
from evalhub.teams.cipher import seal, unseal
from evalhub.teams.models import Membership, Notice, Topic, Webhook
from evalhub.teams.notices import content_of
from evalhub.text import one_line, shorten

# After each attempt. A claim moves the notice on by as much, which also covers a sender that dies.
RETRY_MINUTES = (2, 10, 60, 360)
WEBHOOK_SECONDS = 15
MAX_WEBHOOKS = 20
KEPT = timedelta(days=30)
BATCH = 500
BATCH_SECONDS = 10  # A worker that is stopping waits for the batch.


@transaction.atomic
def add_webhook(admin: Membership, name: str, url: str, topics: list[str]) -> Webhook:
    """Whoever has the URL can post to the channel, so it is kept as a secret."""
    try:
        origin = origin_of(url)
    except ValueError as error:
        raise Refusal(f"The webhook's URL {error}.") from None
    if Webhook.objects.count() >= MAX_WEBHOOKS:
        raise Refusal(f"A team has {MAX_WEBHOOKS} webhooks at most.")
    audit.record(admin, "webhook.added", f"added the webhook “{name}” at {origin}")
    chosen = [topic for topic in Topic.values if topic in topics]
    return Webhook.objects.create(
        team=admin.team, name=name, origin=origin, encrypted=seal(url), topics=chosen
    )


@transaction.atomic
def delete_webhook(admin: Membership, webhook: Webhook) -> None:
    audit.record(admin, "webhook.deleted", f"deleted the webhook “{webhook.name}” at {webhook.origin}")
    webhook.delete()


def send_test(member: Membership, webhook: Webhook | None = None) -> None:
    """To the webhook, or else to the member's own address. It is sent at once, so that a fault shows."""
    content = content_of(member.team, "A test from EvalHub", f"{member.user} asked for it. Notices work.", "")
    _send(Notice(team=member.team, webhook=webhook, email=member.user.email, **content))


@scopes_disabled()
def send_due_notices() -> None:
    due = Notice.objects.filter(due_at__lte=Now()).select_related("team", "webhook")
    until = time.monotonic() + BATCH_SECONDS
    for notice in due.order_by("due_at", "id")[:BATCH]:
        if time.monotonic() > until:
            return
        row = Notice.objects.filter(pk=notice.pk)
        has_more = notice.attempts < len(RETRY_MINUTES)
        retry_at = Now() + timedelta(minutes=RETRY_MINUTES[notice.attempts]) if has_more else None
        if not row.filter(due_at__lte=Now()).update(attempts=F("attempts") + 1, due_at=retry_at):
            continue  # Another sender has it.
        try:
            _send(notice)
            row.update(due_at=None, sent_at=Now(), problem="")
        except Refusal as refusal:
            row.update(problem=str(refusal))
        Notice.objects.filter(team=notice.team, created_at__lt=Now() - KEPT, due_at=None).delete()


def _send(notice: Notice) -> None:
    if notice.webhook:
        _post(notice.webhook, _slack_message(notice))
        return
    if not settings.EMAIL_HOST:
        raise Refusal("This server sends no e-mail. Whoever runs it can set EVALHUB_EMAIL_URL.")
    choices = f"{settings.PUBLIC_URL}{notice.team.get_absolute_url()}notices/"
    footer = f"EvalHub, team {one_line(notice.team.name)}. Choose your notices: {choices}"
    body = f"{notice.text}\n\n{notice.link}\n\n-- \n{footer}\n"
    headers = {"Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(notice.subject, body, to=[notice.email], headers=headers).send()
    except (OSError, ValueError) as error:  # smtplib's own errors are OSErrors.
        raise Refusal(f"The mail server did not take it: {shorten(str(error), 200)}") from None


def _slack_message(notice: Notice) -> dict[str, Any]:
    """With <, > and & escaped and markup off, a name such as <!channel> pings nobody and links nowhere."""
    subject, text = (html.escape(part, quote=False) for part in (notice.subject, notice.text))
    return {"text": f"{subject}\n{text}\n{notice.link}", "mrkdwn": False, "unfurl_links": False}


def _post(webhook: Webhook, message: dict[str, Any]) -> None:
    url = unseal(webhook.encrypted)
    if url is None:
        raise Refusal("The webhook's URL was encrypted under another EVALHUB_SECRET_KEY. Add it again.")

    async def post() -> Response:
        async with Client(settings.ALLOWED_NETWORKS) as client:
            return await client.post(Request(url, {}, message), WEBHOOK_SECONDS)

    try:
        status = asyncio.run(post()).status
    except CallFailed as failure:
        raise Refusal(str(failure)) from None
    if status >= 300:  # Its reply is not quoted, as it may repeat the URL.
        raise Refusal(f"{webhook.origin} answered {status}. Check that the webhook still exists.")

from celery import shared_task

from evalhub.teams.delivery import send_due_notices


@shared_task
def send_notices() -> None:
    send_due_notices()

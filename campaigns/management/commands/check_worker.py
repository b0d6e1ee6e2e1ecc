import socket
from typing import Any

from django.core.management import BaseCommand, CommandError

from campaigns.operations.presence import live_workers


class Command(BaseCommand):
    help = "Fail unless a worker on this machine has reported to the database within a lease."
    requires_system_checks = []  # They would load every page's code.

    def handle(self, **options: Any) -> None:
        if not live_workers().filter(host=socket.gethostname()).exists():
            raise CommandError("No worker on this machine has reported lately.")

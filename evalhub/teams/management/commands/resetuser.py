from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from evalhub.teams import audit
from evalhub.teams.models import User
from evalhub.teams.signin.passwords import password_link
from evalhub.teams.signin.sso import disconnect
from evalhub.teams.signin.two_factor import turn_off


class Command(BaseCommand):
    help = "Let a person back in. With no option, it prints a link that sets their password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--two-factor", action="store_true", help="turn their second factor off")
        parser.add_argument("--sso", action="store_true", help="forget their identity at the provider")

    def handle(self, *, email: str, two_factor: bool, sso: bool, **options: Any) -> None:
        user = User.objects.filter(email=email.strip().lower()).first()
        if not user or not user.is_person:
            raise CommandError(f"No person has the address {email}.", returncode=2)
        if two_factor:
            turn_off(user, by_them=False)
            self.stdout.write(f"{user.email} signs in without a second factor.")
        if sso:
            disconnect(user)
            self.stdout.write(f"{user.email} is tied to no identity until their next single sign-on.")
        if not two_factor and not sso:
            summary = f"made a link to reset the password of {user.email}, by command"
            audit.record_for(user, "account.reset_asked", summary, by_them=False)
            self.stderr.write("This link sets their password, once:", style_func=str)
            self.stdout.write(password_link(user))

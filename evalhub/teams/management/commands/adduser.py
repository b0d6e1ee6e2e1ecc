from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django_scopes import scope

from evalhub.errors import Refusal
from evalhub.teams.members import add_user
from evalhub.teams.models import Role
from evalhub.teams.signin.passwords import password_link
from evalhub.teams.tokens import issue_token


class Command(BaseCommand):
    help = "Make a user, and the team if it is new. Run again, it adds roles and prints a fresh link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--team", required=True, metavar="SLUG")
        parser.add_argument("--role", required=True, nargs="+", action="extend", help=", ".join(Role.values))
        parser.add_argument("--token", action="store_true", help="print an API token instead of a link")

    def handle(self, *, email: str, team: str, role: list[str], token: bool, **options: Any) -> None:
        try:
            member = add_user(email, team, role)
        except Refusal as refusal:
            raise CommandError(refusal, returncode=2) from None
        what = "Their API token, shown only now" if token else "This link sets their password, once"
        summary = f"{member.user.email} is {', '.join(member.roles)} in {member.team.slug}. {what}:"
        self.stderr.write(summary, style_func=str)
        with scope(team=member.team):
            self.stdout.write(issue_token(member, "adduser") if token else password_link(member.user))

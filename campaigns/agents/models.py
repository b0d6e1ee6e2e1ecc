from typing import ClassVar

from django.db import models

from evalhub.db import JSONText
from evalhub.teams.models import TeamOwned, User


class SettingsVersion(TeamOwned):
    """One immutable version of a named thing that campaigns use."""

    noun: ClassVar[str]

    name = models.CharField(max_length=200)
    version = models.CharField(max_length=200)
    settings = JSONText()
    created_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["team", "name", "version"], name="one_%(class)s")]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class AgentVersion(SettingsVersion):
    noun = "agent"


class JudgeVersion(SettingsVersion):
    noun = "judge"


class EnvironmentVersion(SettingsVersion):
    noun = "environment"

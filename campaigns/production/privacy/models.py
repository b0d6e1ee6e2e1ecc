from django.db import models

from evalhub.teams.models import TeamOwned


class Retention(TeamOwned):
    """How long a team keeps conversations. A team without a row keeps them for good."""

    days = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team"], name="one_retention")]

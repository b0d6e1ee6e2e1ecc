from django.db import models

from evalhub.stats.agreement import DEFAULT_BAR
from evalhub.teams.models import TeamOwned


class TrustPolicy(TeamOwned):
    """What a team asks of a judge. A team without a row has the defaults."""

    bar = models.FloatField(default=DEFAULT_BAR)
    days = models.PositiveIntegerField(default=90)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team"], name="one_trust_policy")]

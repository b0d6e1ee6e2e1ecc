"""Of the installation, and so of no team."""

from django.db import models

from evalhub.db import JSONText


class WorkerReport(models.Model):
    """What a worker last said of itself. It takes its row with it when it stops cleanly."""

    host = models.TextField()
    pid = models.PositiveIntegerField()
    connection_name = models.CharField(max_length=63)  # As PostgreSQL knows its process.
    slots = models.PositiveIntegerField()
    is_stopping = models.BooleanField(default=False)
    # By campaign: how many trials are under way, and for how many seconds the oldest has been.
    shifts = JSONText(default=dict)
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()


class RequestCount(models.Model):
    """The requests of every web process, added up."""

    route = models.CharField(max_length=300)
    status = models.PositiveSmallIntegerField()
    bucket = models.PositiveSmallIntegerField()  # Of their time. See campaigns.operations.traffic.
    count = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["route", "status", "bucket"], name="one_request_count")
        ]

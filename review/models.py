"""Each feature keeps its own models; Django finds them here."""

from review.calibration import models as calibration
from review.queue import models as queue
from review.releases import models as releases

__all__ = ["calibration", "queue", "releases"]

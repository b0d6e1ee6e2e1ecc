"""Each feature keeps its own models; Django finds them here."""

from review.calibration import models as calibration
from review.queue import models as queue

__all__ = ["calibration", "queue"]

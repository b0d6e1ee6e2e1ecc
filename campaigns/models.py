"""Each feature keeps its own models; Django finds them here."""

from campaigns.agents import models as agents
from campaigns.consistency import models as consistency
from campaigns.diagnosis import models as diagnosis
from campaigns.engine import models as engine
from campaigns.environments import models as environments
from campaigns.golden import models as golden
from campaigns.judges import models as judges
from campaigns.operations import models as operations
from campaigns.production import models as production
from campaigns.production.privacy import models as privacy
from campaigns.production.shadow import models as shadow
from campaigns.production.watch import models as watch
from campaigns.series import models as series
from campaigns.variants import models as variants

__all__ = [
    "agents",
    "consistency",
    "diagnosis",
    "engine",
    "environments",
    "golden",
    "judges",
    "operations",
    "privacy",
    "production",
    "series",
    "shadow",
    "variants",
    "watch",
]

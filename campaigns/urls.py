from django.urls import include, path

urlpatterns = [
    path("", include(f"campaigns.{feature}.urls"))
    for feature in (
        "golden",
        "agents",
        "judges",
        "diagnosis.consistency",
        "environments",
        "engine",
        "reports",
        "intake",
        "production",
        "operations",
        "series",
        "stress",
        "diagnosis",
    )
]

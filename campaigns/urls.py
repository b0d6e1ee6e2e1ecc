from django.urls import include, path

urlpatterns = [
    path("", include(f"campaigns.{feature}.urls"))
    for feature in (
        "golden",
        "agents",
        "judges",
        "environments",
        "engine",
        "reports",
        "intake",
        "series",
        "stress",
        "diagnosis",
    )
]

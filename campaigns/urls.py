from django.urls import include, path

urlpatterns = [
    path("", include(f"campaigns.{feature}.urls"))
    for feature in (
        "golden",
        "agents",
        "judges",
        "consistency",
        "environments",
        "engine",
        "reports",
        "intake",
        "production",
        "production.drafts",
        "production.privacy",
        "production.shadow",
        "production.watch",
        "operations",
        "series",
        "stress",
        "variants",
        "diagnosis",
    )
]

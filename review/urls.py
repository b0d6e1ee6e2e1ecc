from django.urls import include, path

urlpatterns = [
    path("", include(f"review.{feature}.urls"))
    for feature in ("queue", "calibration", "improvement", "releases")
]

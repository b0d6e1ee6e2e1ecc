from django.urls import path

from campaigns.stress import api, views

urlpatterns = [
    path("campaigns/<int:campaign_id>/stress/", views.stress_page, name="stress"),
    path("campaigns/<int:campaign_id>/stress/start/", views.start, name="stress-start"),
    path("campaigns/<int:campaign_id>/stress/stop/", views.stop, name="stress-stop"),
    path("api/v1/campaigns/<int:campaign_id>/stress/", api.Stress.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/stress/conditions/", api.Conditions.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/stress/cancel/", api.StopStress.as_view()),
]

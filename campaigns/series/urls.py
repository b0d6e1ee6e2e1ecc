from django.urls import path

from campaigns.series import api, views

urlpatterns = [
    path("campaigns/<int:campaign_id>/schedule/", views.change_schedule, name="campaign-schedule"),
    path("api/v1/campaigns/<int:campaign_id>/history/", api.History.as_view()),
    path("api/v1/campaigns/<int:campaign_id>/schedule/", api.SeriesSchedule.as_view()),
]

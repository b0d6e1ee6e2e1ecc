from django.urls import path

from campaigns.golden import api

urlpatterns = [
    path("api/v1/golden-sets/", api.GoldenSets.as_view()),
    path("api/v1/golden-sets/<int:set_id>/", api.GoldenSetDetail.as_view()),
    path("api/v1/golden-sets/<int:set_id>/tasks/", api.GoldenSetTasks.as_view()),
]

from django.urls import path

from campaigns.production.shadow import api, views

urlpatterns = [
    path("production/shadow/", views.shadow_list, name="shadows"),
    path("production/shadow/new/", views.new_shadow, name="shadow-new"),
    path("production/shadow/<int:shadow_id>/", views.shadow_page, name="shadow"),
    path("production/shadow/<int:shadow_id>/cancel/", views.cancel, name="shadow-cancel"),
    path("api/v1/shadow-runs/", api.ShadowRuns.as_view()),
    path("api/v1/shadow-runs/<int:shadow_id>/", api.OneShadowRun.as_view()),
    path("api/v1/shadow-runs/<int:shadow_id>/cancel/", api.CancelShadowRun.as_view()),
]

from django.urls import path

from campaigns.production.watch import api, views

urlpatterns = [
    path("production/", views.index, name="production"),
    path("production/agents/<int:watch_id>/", views.agent_page, name="production-agent"),
    path("production/agents/<int:watch_id>/settings/", views.edit, name="production-settings"),
    path("production/agents/<int:watch_id>/stop/", views.stop, name="production-stop"),
    path("production/agents/<int:watch_id>/today/", views.first_look, name="production-today"),
    path("api/v1/production/", api.Watches.as_view()),
    path("api/v1/production/<int:watch_id>/", api.OneWatch.as_view()),
    path("api/v1/production/<int:watch_id>/stop/", api.Stop.as_view()),
    path("api/v1/production/<int:watch_id>/today/", api.Today.as_view()),
]

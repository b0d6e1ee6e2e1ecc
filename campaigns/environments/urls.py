from django.urls import path

from campaigns.environments import api, tool_views, views

urlpatterns = [
    path("environments/", views.environment_list, name="environments"),
    path("environments/new/", views.environment_form, name="environment-new"),
    path("environments/<int:environment_id>/", views.environment_page, name="environment"),
    path("environments/<int:environment_id>/change/", views.environment_form, name="environment-change"),
    path("environments/<int:environment_id>/try/", views.try_by_hand, name="environment-try"),
    path("environments/<int:environment_id>/yaml/", views.download, name="environment-yaml"),
    path("api/v1/environments/", api.Environments.as_view()),
    path("api/v1/environments/<int:environment_id>/", api.OneEnvironment.as_view()),
    path("api/v1/environments/<int:environment_id>/try/", api.TryEnvironment.as_view()),
    path("sandbox/<key>/tools", tool_views.tools),
    path("sandbox/<key>/mcp", tool_views.mcp_server),
]

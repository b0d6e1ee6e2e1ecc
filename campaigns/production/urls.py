from django.urls import path

from campaigns.production import conversation_api, otlp_api, views

urlpatterns = [
    path("production/conversations/", views.conversation_list, name="conversations"),
    path("production/conversations/<int:conversation_id>/", views.conversation_page, name="conversation"),
    path("production/conversations/import/", views.upload, name="conversations-import"),
    path("production/conversations/connect/", views.connect, name="conversations-connect"),
    path("v1/traces", otlp_api.Traces.as_view()),
    path("api/v1/conversations/", conversation_api.Conversations.as_view()),
    path("api/v1/conversations/<int:conversation_id>/", conversation_api.OneConversation.as_view()),
    path("api/v1/conversations/imports/", conversation_api.ConversationImports.as_view()),
    path("api/v1/signals/", conversation_api.Signals.as_view()),
]

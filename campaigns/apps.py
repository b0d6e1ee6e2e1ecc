from importlib import import_module

from django.apps import AppConfig


class CampaignsConfig(AppConfig):
    name = "campaigns"

    def ready(self) -> None:
        import_module("campaigns.series.notices")  # Connects its receivers.
        import_module("campaigns.stress.runs")
        import_module("campaigns.production.watch.alerts")
        import_module("campaigns.diagnosis.model_types")

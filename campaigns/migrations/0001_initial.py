import collections
import django.db.models.deletion
import evalhub.db
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [("teams", "0001_initial"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.CreateModel(
            name="WorkerReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("host", models.TextField()),
                ("pid", models.PositiveIntegerField()),
                ("connection_name", models.CharField(max_length=63)),
                ("slots", models.PositiveIntegerField()),
                ("is_stopping", models.BooleanField(default=False)),
                ("shifts", evalhub.db.JSONText(default=dict)),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="AgentVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("version", models.CharField(max_length=200)),
                ("settings", evalhub.db.JSONText()),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Campaign",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("run", "Run"),
                            ("import", "Import"),
                            ("regrade", "Regrade"),
                            ("analysis", "Analysis"),
                            ("probe", "Probe"),
                            ("production", "Production"),
                        ],
                        default="run",
                        max_length=20,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("finished", "Finished"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=20,
                    ),
                ),
                ("pause_reason", models.TextField(blank=True)),
                ("k", models.PositiveIntegerField()),
                (
                    "purpose",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("study", "Study"),
                            ("typing", "Typing"),
                            ("health", "Health"),
                            ("analysis", "Analysis"),
                            ("stress", "Stress"),
                            ("drafts", "Drafts"),
                            ("proof", "Proof"),
                            ("shadow", "Shadow"),
                            ("day", "Day"),
                            ("first_look", "First Look"),
                            ("flagged", "Flagged"),
                        ],
                        max_length=20,
                    ),
                ),
                ("is_listed", models.BooleanField(default=True)),
                ("condition", evalhub.db.JSONText(null=True)),
                ("spec", evalhub.db.JSONText(default=dict)),
                ("agent_name", models.CharField(blank=True, max_length=200)),
                ("agent_version", models.CharField(blank=True, max_length=200)),
                ("commit", models.CharField(blank=True, max_length=200)),
                ("branch", models.CharField(blank=True, max_length=200)),
                ("is_in_history", models.BooleanField(default=True)),
                ("concurrency", models.PositiveIntegerField(default=1)),
                ("max_cost", models.FloatField(null=True)),
                ("next_call_at", models.DateTimeField(null=True)),
                ("held_until", models.DateTimeField(null=True)),
                ("by_relay", models.BooleanField(default=False)),
                ("has_locks", models.BooleanField(default=False)),
                ("counts_denials", models.BooleanField(default=False)),
                ("trials_total", models.PositiveIntegerField(default=0)),
                ("trials_done", models.PositiveIntegerField(default=0)),
                ("spent", models.FloatField(default=0)),
                ("seconds_running", models.FloatField(default=0)),
                ("running_since", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("erasures", models.PositiveIntegerField(default=0)),
                ("headline", evalhub.db.JSONText(default=dict)),
                ("latency", evalhub.db.JSONText(default=dict)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="campaigns",
                        to="campaigns.agentversion",
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="regradings",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "serves",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="CampaignTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=500)),
                ("fingerprint", models.CharField(max_length=64)),
                ("facets", evalhub.db.JSONText()),
                (
                    "stability",
                    models.SmallIntegerField(
                        choices=[(0, "Flaky"), (1, "Never"), (2, "Always"), (3, "Unknown")], default=3
                    ),
                ),
                ("tally", evalhub.db.JSONText(default=collections.Counter)),
                ("content", evalhub.db.JSONText()),
                ("search_text", models.TextField()),
                (
                    "campaign",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="campaigns.campaign",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("key", models.CharField(max_length=200)),
                ("agent_name", models.CharField(max_length=200)),
                ("agent_version", models.CharField(blank=True, max_length=200)),
                ("end_user", models.CharField(blank=True, db_index=True, max_length=64)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                ("opening", models.CharField(blank=True, max_length=200)),
                ("search_text", models.TextField(blank=True)),
                ("turns", models.PositiveIntegerField(default=0)),
                ("steps", models.PositiveIntegerField(default=0)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("usage", evalhub.db.JSONText(null=True)),
                ("cost", models.FloatField(null=True)),
                ("seconds", models.FloatField(null=True)),
                ("error", models.TextField(blank=True)),
                ("tools", evalhub.db.LongJSONText(default=list)),
                ("seals", evalhub.db.JSONText(default=list)),
                (
                    "thumbs",
                    models.CharField(blank=True, choices=[("up", "Up"), ("down", "Down")], max_length=4),
                ),
                ("is_handed_off", models.BooleanField(default=False)),
                ("is_simulated", models.BooleanField(default=False)),
                ("is_counted", models.BooleanField(default=False)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Day",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("date", models.DateField()),
                ("traffic", evalhub.db.JSONText(default=dict)),
                ("arrived_at", models.DateTimeField(null=True)),
                ("waits_since", models.DateTimeField(null=True)),
                ("sent_to_review", models.PositiveIntegerField(default=0)),
                ("is_open", models.BooleanField(default=False)),
                ("graders", evalhub.db.JSONText(default=dict)),
                ("share", models.FloatField(null=True)),
                ("missed", models.PositiveIntegerField(default=0)),
                ("is_capped", models.BooleanField(default=False)),
                ("last_summed", models.BigIntegerField(default=0)),
                ("outcomes", evalhub.db.JSONText(default=dict)),
                ("verdicts", evalhub.db.JSONText(default=dict)),
                ("failures", evalhub.db.JSONText(default=dict)),
                ("corrected", evalhub.db.JSONText(null=True)),
                ("was_told", models.BooleanField(default=False)),
                (
                    "campaign",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="day",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "first_look",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="campaigns.campaign",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="EarlySignal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("key", models.CharField(max_length=200)),
                (
                    "thumbs",
                    models.CharField(blank=True, choices=[("up", "Up"), ("down", "Down")], max_length=4),
                ),
                ("is_handed_off", models.BooleanField(default=False)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="EnvironmentVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("version", models.CharField(max_length=200)),
                ("settings", evalhub.db.JSONText()),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.AddField(
            model_name="campaign",
            name="environment",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="campaigns",
                to="campaigns.environmentversion",
            ),
        ),
        migrations.CreateModel(
            name="GoldenSet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("column_fields", evalhub.db.JSONText(default=dict)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GoldenTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=500)),
                ("position", models.PositiveIntegerField()),
                ("content", evalhub.db.JSONText()),
                ("labels", evalhub.db.JSONText()),
                ("search_text", models.TextField()),
                ("since", models.PositiveIntegerField()),
                ("until", models.PositiveIntegerField(null=True)),
                (
                    "golden_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="campaigns.goldenset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GoldenVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("number", models.PositiveIntegerField()),
                ("task_count", models.PositiveIntegerField()),
                ("note", models.CharField(blank=True, max_length=300)),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "golden_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="campaigns.goldenset",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="campaign",
            name="golden_version",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="campaigns.goldenversion",
            ),
        ),
        migrations.CreateModel(
            name="GuidelineSet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("writer", models.CharField(max_length=200)),
                ("cost", models.FloatField(null=True)),
                ("lessons", evalhub.db.JSONText(default=list)),
                ("rules", evalhub.db.JSONText(default=list)),
                ("refused", evalhub.db.JSONText(default=list)),
                (
                    "accepted_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="campaigns.agentversion",
                    ),
                ),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="guideline_sets",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Inbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "team",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JudgeVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("version", models.CharField(max_length=200)),
                ("settings", evalhub.db.JSONText()),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Proof",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "base",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="proof_as_base",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "guided",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="proof_as_guided",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "guidelines",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="proofs",
                        to="campaigns.guidelineset",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Relay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("command", models.CharField(blank=True, max_length=200)),
                ("seen_at", models.DateTimeField(null=True)),
                (
                    "campaign",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="campaigns.campaign"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RelayCall",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("size", models.PositiveIntegerField()),
                ("answered_by", models.CharField(blank=True, max_length=200)),
                ("request", evalhub.db.JSONText()),
                ("reply", evalhub.db.JSONText(null=True)),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="campaigns.campaign"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RequestCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("route", models.CharField(max_length=300)),
                ("status", models.PositiveSmallIntegerField()),
                ("bucket", models.PositiveSmallIntegerField()),
                ("count", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("route", "status", "bucket"), name="one_request_count")
                ]
            },
        ),
        migrations.CreateModel(
            name="Retention",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("days", models.PositiveIntegerField()),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("series", models.CharField(max_length=200)),
                ("timing", evalhub.db.JSONText()),
                ("next_at", models.DateTimeField(db_index=True)),
                ("problem", models.TextField(blank=True)),
                (
                    "set_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ShadowRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "tools",
                    models.CharField(
                        choices=[
                            ("recording", "The recording"),
                            ("environment", "An environment"),
                            ("own", "The agent's own tools"),
                        ],
                        max_length=20,
                    ),
                ),
                ("days", models.PositiveIntegerField()),
                ("drawn_from", models.PositiveIntegerField()),
                ("is_simulated", models.BooleanField()),
                (
                    "base",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="shadow_as_base",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "candidate",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="shadow_as_candidate",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("digest", models.CharField(max_length=64)),
                ("media_type", models.CharField(max_length=200)),
                ("size", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[("audit", "Bias audit"), ("improvement", "Draft of the next version")],
                        max_length=20,
                    ),
                ),
                ("draft", evalhub.db.JSONText(null=True)),
                ("labels", evalhub.db.JSONText(default=dict)),
                ("is_simulated", models.BooleanField(default=False)),
                ("campaigns", models.ManyToManyField(related_name="studies", to="campaigns.campaign")),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "judge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="studies",
                        to="campaigns.judgeversion",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="TaskDiagnosis",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tally", evalhub.db.JSONText()),
                ("fork", evalhub.db.JSONText(null=True)),
                ("kind", models.CharField(blank=True, max_length=20)),
                ("tool", models.TextField(blank=True)),
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="diagnosis",
                        to="campaigns.campaigntask",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TaskScan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("flags", evalhub.db.JSONText()),
                (
                    "campaign",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="campaigns.campaign"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TracePart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("trace_id", models.CharField(max_length=200)),
                ("digest", models.CharField(max_length=16)),
                ("received_at", models.DateTimeField(auto_now_add=True)),
                ("is_new", models.BooleanField()),
                ("has_steps", models.BooleanField()),
                ("spans", evalhub.db.LongJSONText()),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="campaigns.conversation",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="teams.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Transcript",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("messages", evalhub.db.LongJSONText()),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="teams.team",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="conversation",
            name="transcript",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="conversations",
                to="campaigns.transcript",
            ),
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("leased_until", models.DateTimeField(null=True)),
                ("lock", models.CharField(max_length=32, null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("reruns", models.PositiveIntegerField(default=0)),
                ("outcome", models.CharField(blank=True, max_length=10)),
                ("seconds", models.FloatField(null=True)),
                ("steps", models.PositiveIntegerField(null=True)),
                ("result", evalhub.db.JSONText(null=True)),
                (
                    "campaign",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="campaigns.campaigntask",
                    ),
                ),
                (
                    "transcript",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="trials",
                        to="campaigns.transcript",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ReviewedType",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("planning", "Wrong approach"),
                            ("tool_use", "Misused a tool"),
                            ("recovery", "Did not recover"),
                            ("fabrication", "Made things up"),
                            ("policy", "Broke a rule"),
                            ("not_agent", "Not the agent's fault"),
                            ("other", "Something else"),
                        ],
                        max_length=20,
                    ),
                ),
                ("is_simulated", models.BooleanField()),
                (
                    "trial",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviewed",
                        to="campaigns.trial",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HostedSandbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("attempt", models.PositiveIntegerField()),
                ("key_digest", models.CharField(max_length=64, unique=True)),
                ("setup", evalhub.db.JSONText()),
                ("progress", evalhub.db.JSONText()),
                ("log", models.TextField(default="")),
                ("busy_until", models.DateTimeField(null=True)),
                (
                    "environment",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="campaigns.environmentversion",
                    ),
                ),
                (
                    "trial",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="campaigns.trial"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Failure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "rule_type",
                    models.CharField(
                        choices=[
                            ("planning", "Wrong approach"),
                            ("tool_use", "Misused a tool"),
                            ("recovery", "Did not recover"),
                            ("fabrication", "Made things up"),
                            ("policy", "Broke a rule"),
                            ("not_agent", "Not the agent's fault"),
                            ("other", "Something else"),
                        ],
                        max_length=20,
                    ),
                ),
                ("is_guess", models.BooleanField()),
                (
                    "model_type",
                    models.CharField(
                        choices=[
                            ("planning", "Wrong approach"),
                            ("tool_use", "Misused a tool"),
                            ("recovery", "Did not recover"),
                            ("fabrication", "Made things up"),
                            ("policy", "Broke a rule"),
                            ("not_agent", "Not the agent's fault"),
                            ("other", "Something else"),
                        ],
                        max_length=20,
                        null=True,
                    ),
                ),
                ("model_name", models.TextField(blank=True)),
                ("place", models.PositiveIntegerField(null=True)),
                ("tool", models.TextField(blank=True)),
                ("sub_agent", models.TextField(blank=True)),
                ("reason", models.TextField()),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="failures",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "recorded",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="campaigns.trial"
                    ),
                ),
                (
                    "trial",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="failure",
                        to="campaigns.trial",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Variant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("kind", models.CharField(max_length=40)),
                ("language", models.CharField(blank=True, max_length=200)),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "golden_set",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="campaigns.goldenset",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="campaigns.goldenversion",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
                (
                    "writer",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="writes",
                        to="campaigns.campaign",
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("traffic", evalhub.db.JSONText()),
                ("rank", models.FloatField()),
                ("awaits_review", models.BooleanField(default=False)),
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="visit",
                        to="campaigns.conversation",
                    ),
                ),
                (
                    "day",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="visits",
                        to="campaigns.day",
                    ),
                ),
                (
                    "flagged_trial",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="flagged_visit",
                        to="campaigns.trial",
                    ),
                ),
                (
                    "trial",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="visit",
                        to="campaigns.trial",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("agent_name", models.CharField(max_length=200)),
                ("settings", evalhub.db.JSONText(null=True)),
                ("is_on", models.BooleanField(default=False)),
                ("set_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                (
                    "flagged",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="flagged_by",
                        to="campaigns.campaign",
                    ),
                ),
                (
                    "set_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="teams.team"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="day",
            name="watch",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="days",
                to="campaigns.watch",
            ),
        ),
        migrations.AddConstraint(
            model_name="agentversion",
            constraint=models.UniqueConstraint(fields=("team", "name", "version"), name="one_agentversion"),
        ),
        migrations.AddIndex(
            model_name="campaigntask",
            index=models.Index(fields=["campaign", "stability", "id"], name="campaigns_c_campaig_0ce22e_idx"),
        ),
        migrations.AddConstraint(
            model_name="campaigntask",
            constraint=models.UniqueConstraint(fields=("campaign", "key"), name="one_campaign_task"),
        ),
        migrations.AddConstraint(
            model_name="earlysignal",
            constraint=models.UniqueConstraint(fields=("team", "key"), name="one_early_signal"),
        ),
        migrations.AddConstraint(
            model_name="environmentversion",
            constraint=models.UniqueConstraint(
                fields=("team", "name", "version"), name="one_environmentversion"
            ),
        ),
        migrations.AddConstraint(
            model_name="goldenset",
            constraint=models.UniqueConstraint(fields=("team", "name"), name="one_golden_set"),
        ),
        migrations.AddConstraint(
            model_name="goldenversion",
            constraint=models.UniqueConstraint(fields=("golden_set", "number"), name="one_golden_version"),
        ),
        migrations.AddConstraint(
            model_name="judgeversion",
            constraint=models.UniqueConstraint(fields=("team", "name", "version"), name="one_judgeversion"),
        ),
        migrations.AddConstraint(
            model_name="retention", constraint=models.UniqueConstraint(fields=("team",), name="one_retention")
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=models.UniqueConstraint(fields=("team", "series"), name="one_schedule"),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=models.UniqueConstraint(fields=("team", "digest"), name="one_stored_file"),
        ),
        migrations.AddIndex(
            model_name="tracepart",
            index=models.Index(condition=models.Q(("is_new", True)), fields=["team", "id"], name="new_parts"),
        ),
        migrations.AddIndex(
            model_name="tracepart",
            index=models.Index(
                condition=models.Q(("conversation", None)), fields=["received_at"], name="loose_parts"
            ),
        ),
        migrations.AddConstraint(
            model_name="tracepart",
            constraint=models.UniqueConstraint(fields=("team", "trace_id", "digest"), name="one_trace_part"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["team", "started_at"], name="campaigns_c_team_id_a06316_idx"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["team", "agent_name", "started_at"], name="campaigns_c_team_id_8f89d1_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("is_counted", False)), fields=["team", "id"], name="uncounted"
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=models.UniqueConstraint(fields=("team", "key"), name="one_conversation"),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(fields=["campaign", "state", "id"], name="campaigns_t_campaig_32e0c9_idx"),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(fields=["task", "number"], name="campaigns_t_task_id_104c3a_idx"),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("leased_until__isnull", False)), fields=["leased_until"], name="leases"
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                condition=models.Q(("leased_until__isnull", False), ("lock__isnull", False)),
                fields=("lock",),
                name="one_lock_holder",
            ),
        ),
        migrations.AddIndex(
            model_name="visit",
            index=models.Index(fields=["day", "rank"], name="campaigns_v_day_id_244da5_idx"),
        ),
        migrations.AddIndex(
            model_name="visit",
            index=models.Index(
                condition=models.Q(("awaits_review", True)), fields=["day"], name="awaiting_review"
            ),
        ),
        migrations.AddConstraint(
            model_name="watch",
            constraint=models.UniqueConstraint(fields=("team", "agent_name"), name="one_watch"),
        ),
        migrations.AddConstraint(
            model_name="day", constraint=models.UniqueConstraint(fields=("watch", "date"), name="one_day")
        ),
    ]

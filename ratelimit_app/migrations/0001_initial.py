import django.db.models.deletion
from django.db import migrations, models

import ratelimit_app.models.policies


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "prefix",
                    models.CharField(editable=False, max_length=12, unique=True, verbose_name="prefix"),
                ),
                ("digest", models.CharField(editable=False, max_length=64)),
                ("owner", models.CharField(blank=True, db_index=True, max_length=120, verbose_name="owner")),
                ("organization", models.CharField(blank=True, max_length=200, verbose_name="organization")),
                ("tier", models.CharField(blank=True, max_length=64, verbose_name="tier")),
                ("revoked", models.BooleanField(default=False, verbose_name="revoked")),
            ],
            options={
                "verbose_name": "API key",
                "verbose_name_plural": "API keys",
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ClientChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subject", models.CharField(max_length=120)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True, verbose_name="name")),
                ("description", models.TextField(blank=True, verbose_name="description")),
                (
                    "mode",
                    models.CharField(
                        choices=[("enforce", "Enforce"), ("shadow", "Shadow"), ("off", "Off")],
                        default="enforce",
                        max_length=7,
                        verbose_name="mode",
                    ),
                ),
                ("paths", models.JSONField(blank=True, default=list, verbose_name="paths")),
                ("views", models.JSONField(blank=True, default=list, verbose_name="views")),
                ("scopes", models.JSONField(blank=True, default=list, verbose_name="scopes")),
                ("exclude_paths", models.JSONField(blank=True, default=list, verbose_name="exclude paths")),
                ("methods", models.JSONField(blank=True, default=list, verbose_name="methods")),
                ("hosts", models.JSONField(blank=True, default=list, verbose_name="hosts")),
                (
                    "key",
                    models.JSONField(
                        blank=True, default=ratelimit_app.models.policies.default_key, verbose_name="key"
                    ),
                ),
                ("cost", models.PositiveIntegerField(default=1, verbose_name="cost")),
                ("free_statuses", models.JSONField(blank=True, default=list, verbose_name="free statuses")),
                ("count_statuses", models.JSONField(blank=True, default=list, verbose_name="count statuses")),
                ("hide_headers", models.BooleanField(default=False, verbose_name="hide headers")),
                ("ban", models.JSONField(blank=True, null=True, verbose_name="ban")),
                (
                    "on_store_failure",
                    models.CharField(
                        choices=[
                            ("local", "Count in each process"),
                            ("allow", "Let requests through"),
                            ("deny", "Refuse requests with 503"),
                        ],
                        default="local",
                        max_length=5,
                        verbose_name="on store failure",
                    ),
                ),
                ("breaker", models.JSONField(blank=True, null=True, verbose_name="circuit breaker")),
                ("adaptive", models.JSONField(blank=True, null=True, verbose_name="adaptive limits")),
            ],
            options={
                "verbose_name": "policy",
                "verbose_name_plural": "policies",
                "ordering": ("name",),
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="PolicyChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True, verbose_name="when")),
                ("author", models.CharField(max_length=200, verbose_name="who")),
                (
                    "source",
                    models.CharField(
                        choices=[("admin", "Edit"), ("import", "Import"), ("rollback", "Rollback")],
                        max_length=8,
                        verbose_name="how",
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=200, verbose_name="note")),
                ("touched", models.TextField(editable=False)),
                ("before", models.JSONField(editable=False)),
                ("after", models.JSONField(editable=False)),
            ],
            options={
                "verbose_name": "policy change",
                "verbose_name_plural": "policy changes",
                "ordering": ("-pk",),
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="QuotaCheckpoint",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("key", models.BinaryField()),
                ("prefix", models.TextField()),
                ("policy", models.TextField()),
                ("ends", models.BigIntegerField()),
                ("used", models.BigIntegerField()),
                ("serial", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("token", models.CharField(max_length=32, unique=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Region",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True, verbose_name="name")),
                ("countries", models.JSONField(blank=True, default=list, verbose_name="countries")),
            ],
            options={
                "verbose_name": "region",
                "verbose_name_plural": "regions",
                "ordering": ("name",),
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("token", models.CharField(max_length=32)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("at", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tier",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True, verbose_name="name")),
                ("default", models.BooleanField(default=False, verbose_name="default")),
                ("groups", models.JSONField(blank=True, default=list, verbose_name="groups")),
                ("priority", models.IntegerField(default=0, verbose_name="priority")),
            ],
            options={
                "verbose_name": "tier",
                "verbose_name_plural": "tiers",
                "ordering": ("name",),
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Wait",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("client", models.CharField(max_length=120)),
                ("policy", models.CharField(max_length=100)),
                ("tier", models.CharField(max_length=100)),
                ("since", models.BigIntegerField()),
                ("until", models.BigIntegerField()),
                ("broken", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AccessRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                (
                    "action",
                    models.CharField(
                        choices=[("block", "Block"), ("allow", "Allow without limits")],
                        default="block",
                        max_length=5,
                        verbose_name="action",
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=200, verbose_name="reason")),
            ],
            options={
                "verbose_name": "allow or block rule",
                "verbose_name_plural": "allow and block rules",
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["subject"], name="ratelimit_rule_subject")],
            },
        ),
        migrations.CreateModel(
            name="ClientRollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("grain", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("policy", models.CharField(max_length=100)),
                ("tier", models.CharField(max_length=100)),
                ("client", models.CharField(max_length=120)),
                ("requests", models.BigIntegerField(default=0)),
                ("refused", models.BigIntegerField(default=0)),
                ("peak", models.PositiveSmallIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["grain", "policy", "start"], name="ratelimit_client_start"),
                    models.Index(fields=["grain", "peak", "start"], name="ratelimit_client_peak"),
                    models.Index(fields=["client", "start"], name="ratelimit_client_name"),
                ],
            },
        ),
        migrations.CreateModel(
            name="EndpointRollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("grain", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("policy", models.CharField(max_length=100)),
                ("tier", models.CharField(max_length=100)),
                ("endpoint", models.CharField(max_length=250)),
                ("requests", models.BigIntegerField(default=0)),
                ("refused", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["grain", "policy", "start"], name="ratelimit_endpoint_start")
                ],
            },
        ),
        migrations.CreateModel(
            name="Override",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                ("policy", models.CharField(db_index=True, max_length=64, verbose_name="policy")),
                ("rate", models.CharField(max_length=40, verbose_name="rate")),
                ("reason", models.CharField(blank=True, max_length=200, verbose_name="reason")),
            ],
            options={
                "verbose_name": "override",
                "verbose_name_plural": "overrides",
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["subject"], name="ratelimit_override_subject")],
            },
        ),
        migrations.CreateModel(
            name="Limit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rate", models.CharField(blank=True, max_length=40, verbose_name="rate")),
                (
                    "algorithm",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("sliding_log", "Sliding log"),
                            ("sliding_window", "Sliding window"),
                            ("fixed_window", "Fixed window"),
                            ("token_bucket", "Token bucket"),
                            ("leaky_bucket", "Leaky bucket"),
                        ],
                        max_length=14,
                        verbose_name="algorithm",
                    ),
                ),
                ("burst", models.PositiveBigIntegerField(blank=True, null=True, verbose_name="burst")),
                ("concurrent", models.PositiveIntegerField(blank=True, null=True, verbose_name="concurrent")),
                ("max_wait", models.CharField(blank=True, max_length=20, verbose_name="max wait")),
                ("lease", models.BooleanField(default=False, verbose_name="lease")),
                ("tier", models.CharField(blank=True, max_length=64, verbose_name="tier")),
                ("region", models.CharField(blank=True, max_length=64, verbose_name="region")),
                (
                    "policy",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="limits",
                        to="ratelimit_app.policy",
                        verbose_name="policy",
                    ),
                ),
            ],
            options={
                "verbose_name": "limit",
                "verbose_name_plural": "limits",
                "ordering": ("pk",),
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ClientLookup",
            fields=[],
            options={
                "verbose_name": "client look-up",
                "verbose_name_plural": "client look-up",
                "permissions": (
                    ("reset_usage", "Can reset a client's usage"),
                    ("lift_ban", "Can lift a client's ban"),
                ),
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("ratelimit_app.revision",),
        ),
        migrations.CreateModel(
            name="LogReplay",
            fields=[],
            options={
                "verbose_name": "log replay",
                "verbose_name_plural": "log replay",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("ratelimit_app.revision",),
        ),
        migrations.CreateModel(
            name="Overload",
            fields=[],
            options={
                "verbose_name": "overload",
                "verbose_name_plural": "overload",
                "permissions": (
                    ("close_breaker", "Can close circuit breakers"),
                    ("set_load_level", "Can set the load level"),
                ),
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("ratelimit_app.revision",),
        ),
        migrations.CreateModel(
            name="RequestTester",
            fields=[],
            options={
                "verbose_name": "request tester",
                "verbose_name_plural": "request tester",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("ratelimit_app.revision",),
        ),
        migrations.CreateModel(
            name="ThrottleLog",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(verbose_name="time")),
                ("policy", models.CharField(blank=True, max_length=100, verbose_name="policy")),
                ("client", models.CharField(max_length=120, verbose_name="client")),
                ("tier", models.CharField(blank=True, max_length=100, verbose_name="tier")),
                ("endpoint", models.CharField(blank=True, max_length=250, verbose_name="endpoint")),
                ("method", models.CharField(blank=True, max_length=10, verbose_name="method")),
                ("path", models.CharField(blank=True, db_index=True, max_length=250, verbose_name="path")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("limited", "Over the limit"),
                            ("concurrency", "Too many at once"),
                            ("banned", "Banned"),
                            ("blocked", "Blocked"),
                            ("breaker", "Breaker open"),
                            ("store_down", "Store down"),
                        ],
                        max_length=12,
                        verbose_name="outcome",
                    ),
                ),
                ("shadow", models.BooleanField(default=False, verbose_name="shadow")),
                (
                    "retry_after",
                    models.FloatField(blank=True, null=True, verbose_name="retry after (seconds)"),
                ),
                ("count", models.PositiveIntegerField(default=1, verbose_name="requests")),
            ],
            options={
                "verbose_name": "refusal",
                "verbose_name_plural": "refusal log",
                "ordering": ("-at", "-pk"),
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["at"], name="ratelimit_log_at"),
                    models.Index(fields=["client", "at"], name="ratelimit_log_client"),
                    models.Index(fields=["policy", "at"], name="ratelimit_log_policy"),
                    models.Index(fields=["outcome", "at"], name="ratelimit_log_outcome"),
                    models.Index(fields=["shadow", "at"], name="ratelimit_log_shadow"),
                ],
            },
        ),
        migrations.CreateModel(
            name="TierAssignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                ("tier", models.CharField(max_length=64, verbose_name="tier")),
            ],
            options={
                "verbose_name": "tier assignment",
                "verbose_name_plural": "tier assignments",
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("subject",), name="ratelimit_one_tier_each")],
            },
        ),
        migrations.CreateModel(
            name="TrafficRollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("grain", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("policy", models.CharField(max_length=100)),
                ("tier", models.CharField(max_length=100)),
                ("requests", models.BigIntegerField(default=0)),
                ("refused", models.BigIntegerField(default=0)),
                ("refused_elsewhere", models.BigIntegerField(default=0)),
                ("would_refuse", models.BigIntegerField(default=0)),
                ("limited", models.BigIntegerField(default=0)),
                ("concurrency", models.BigIntegerField(default=0)),
                ("banned", models.BigIntegerField(default=0)),
                ("blocked", models.BigIntegerField(default=0)),
                ("breaker", models.BigIntegerField(default=0)),
                ("store_down", models.BigIntegerField(default=0)),
                ("held", models.BigIntegerField(default=0)),
                ("held_for", models.BigIntegerField(default=0)),
                ("retried_early", models.BigIntegerField(default=0)),
                ("came_back", models.BigIntegerField(default=0)),
                ("gave_up", models.BigIntegerField(default=0)),
                ("unlisted", models.BigIntegerField(default=0)),
                ("lost", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["grain", "start"], name="ratelimit_traffic_start")],
            },
        ),
        migrations.CreateModel(
            name="Dashboard",
            fields=[],
            options={
                "verbose_name": "dashboard",
                "verbose_name_plural": "dashboard",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("ratelimit_app.trafficrollup",),
        ),
        migrations.CreateModel(
            name="UsageRollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("grain", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("policy", models.CharField(max_length=100)),
                ("tier", models.CharField(max_length=100)),
                ("histogram", models.JSONField(default=list)),
                ("sample", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["grain", "start"], name="ratelimit_usage_start")],
            },
        ),
    ]

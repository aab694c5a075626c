from django.db import migrations, models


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
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "prefix",
                    models.CharField(editable=False, max_length=12, unique=True, verbose_name="prefix"),
                ),
                ("digest", models.CharField(editable=False, max_length=64)),
                ("owner", models.CharField(blank=True, db_index=True, max_length=120, verbose_name="owner")),
                ("organization", models.CharField(blank=True, max_length=200, verbose_name="organization")),
                ("tier", models.CharField(blank=True, max_length=64, verbose_name="tier")),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("revoked", models.BooleanField(default=False, verbose_name="revoked")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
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
            name="AccessRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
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
            name="Override",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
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
            name="TierAssignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("subject", models.CharField(max_length=120, verbose_name="client")),
                ("expires", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                ("created", models.DateTimeField(auto_now_add=True, verbose_name="created")),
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
    ]

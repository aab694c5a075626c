from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ratelimit_app", "0004_exact_names")]

    operations = [
        migrations.AddField(
            model_name="policy",
            name="logins",
            field=models.BooleanField(db_default=False, default=False, verbose_name="logins"),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('ratelimit_app', '0002_rolling_window'),
    ]

    operations = [
        migrations.CreateModel(
            name='HashKey',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('fingerprint', models.CharField(max_length=64, unique=True)),
                ('sealed', models.CharField(max_length=128)),
            ],
            options={
                'default_permissions': (),
            },
        ),
    ]

import ratelimit_app.models.fields
from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('ratelimit_app', '0003_hash_key'),
    ]

    operations = [
        migrations.AlterField(
            model_name='accessrule',
            name='subject',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120, verbose_name='client'),
        ),
        migrations.AlterField(
            model_name='apikey',
            name='organization',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, max_length=200, verbose_name='organization'),
        ),
        migrations.AlterField(
            model_name='apikey',
            name='owner',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, db_index=True, max_length=120, verbose_name='owner'),
        ),
        migrations.AlterField(
            model_name='apikey',
            name='prefix',
            field=ratelimit_app.models.fields.ExactCharField(editable=False, max_length=12, unique=True, verbose_name='prefix'),
        ),
        migrations.AlterField(
            model_name='clientrollup',
            name='client',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120),
        ),
        migrations.AlterField(
            model_name='clientrollup',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='clientrollup',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='endpointrollup',
            name='endpoint',
            field=ratelimit_app.models.fields.ExactCharField(max_length=250),
        ),
        migrations.AlterField(
            model_name='endpointrollup',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='endpointrollup',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='override',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(db_index=True, max_length=64, verbose_name='policy'),
        ),
        migrations.AlterField(
            model_name='override',
            name='subject',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120, verbose_name='client'),
        ),
        migrations.AlterField(
            model_name='sighting',
            name='name',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100, primary_key=True, serialize=False),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='client',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120, verbose_name='client'),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='endpoint',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, max_length=250, verbose_name='endpoint'),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='method',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, max_length=10, verbose_name='method'),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='path',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, db_index=True, max_length=250, verbose_name='path'),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, max_length=100, verbose_name='policy'),
        ),
        migrations.AlterField(
            model_name='throttlelog',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(blank=True, max_length=100, verbose_name='tier'),
        ),
        migrations.AlterField(
            model_name='tierassignment',
            name='subject',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120, verbose_name='client'),
        ),
        migrations.AlterField(
            model_name='trafficrollup',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='trafficrollup',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='usagerollup',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='usagerollup',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='wait',
            name='client',
            field=ratelimit_app.models.fields.ExactCharField(max_length=120),
        ),
        migrations.AlterField(
            model_name='wait',
            name='policy',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
        migrations.AlterField(
            model_name='wait',
            name='tier',
            field=ratelimit_app.models.fields.ExactCharField(max_length=100),
        ),
    ]

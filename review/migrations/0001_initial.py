import django.db.models.deletion
import evalhub.db
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('campaigns', '0001_initial'),
        ('teams', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Item',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('stratum', models.CharField(blank=True, max_length=10)),
                ('needed', models.PositiveSmallIntegerField(default=1)),
                ('places', models.PositiveSmallIntegerField(default=1)),
                ('votes', models.PositiveSmallIntegerField(default=0)),
                ('verdict', models.CharField(blank=True, choices=[('pass', 'Pass'), ('fail', 'Fail'), ('unsure', 'Unsure')], max_length=10)),
                ('answers', evalhub.db.JSONText(default=dict)),
                ('is_ruled', models.BooleanField(default=False)),
                ('is_simulated', models.BooleanField(default=False)),
                ('task', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='campaigns.campaigntask')),
                ('trial', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='review_items', to='campaigns.trial')),
            ],
        ),
        migrations.CreateModel(
            name='Label',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('verdict', models.CharField(choices=[('pass', 'Pass'), ('fail', 'Fail'), ('unsure', 'Unsure')], max_length=10)),
                ('failed', evalhub.db.JSONText(null=True)),
                ('failure_type', models.CharField(blank=True, choices=[('planning', 'Took the wrong approach'), ('tool_use', 'Used a tool wrongly'), ('recovery', 'Did not recover from a problem'), ('fabrication', 'Made something up'), ('other', 'Something else')], max_length=20)),
                ('note', models.TextField(blank=True)),
                ('task_is_wrong', models.BooleanField(default=False)),
                ('better_input', models.TextField(blank=True)),
                ('better_expected', models.TextField(blank=True)),
                ('is_ruling', models.BooleanField(default=False)),
                ('is_simulated', models.BooleanField(default=False)),
                ('item', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='labels', to='review.item')),
                ('reviewer', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('team', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='teams.team')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Dispute',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('status', models.CharField(choices=[('open', 'Open'), ('accepted', 'Accepted'), ('rejected', 'Rejected')], default='open', max_length=10)),
                ('task', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='campaigns.campaigntask')),
                ('team', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='teams.team')),
                ('label', models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='review.label')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Sample',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('by', models.CharField(choices=[('task', 'Task'), ('trial', 'Trial'), ('choice', 'Choice')], max_length=10)),
                ('where', evalhub.db.JSONText(default=dict)),
                ('population', evalhub.db.JSONText(default=dict)),
                ('size', models.PositiveIntegerField(default=0)),
                ('questions', evalhub.db.JSONText(default=dict)),
                ('instructions', models.TextField(blank=True)),
                ('completed_at', models.DateTimeField(null=True)),
                ('assignees', models.ManyToManyField(related_name='+', to='teams.membership')),
                ('campaign', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='samples', to='campaigns.campaign')),
                ('created_by', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('team', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='teams.team')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.AddField(
            model_name='item',
            name='sample',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='items', to='review.sample'),
        ),
        migrations.CreateModel(
            name='TrustPolicy',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('bar', models.FloatField(default=0.8)),
                ('days', models.PositiveIntegerField(default=90)),
                ('team', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='teams.team')),
            ],
        ),
        migrations.CreateModel(
            name='Reservation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('until', models.DateTimeField()),
                ('was_skipped', models.BooleanField(default=False)),
                ('item', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reservations', to='review.item')),
                ('member', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='teams.membership')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('item', 'member'), name='one_reservation')],
            },
        ),
        migrations.AddConstraint(
            model_name='item',
            constraint=models.UniqueConstraint(fields=('sample', 'trial'), name='one_review_item'),
        ),
        migrations.AddConstraint(
            model_name='trustpolicy',
            constraint=models.UniqueConstraint(fields=('team',), name='one_trust_policy'),
        ),
    ]

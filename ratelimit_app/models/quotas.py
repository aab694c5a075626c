from django.db import models


class QuotaCheckpoint(models.Model):
    """How much of one long fixed window was used when the roll-up job last looked."""

    id = models.CharField(primary_key=True, max_length=64)  # a digest of the key, which has no longest length
    key = models.BinaryField()
    prefix = models.TextField()
    policy = models.TextField()
    ends = models.BigIntegerField()  # Unix time in seconds
    used = models.BigIntegerField()
    serial = models.BigIntegerField()  # see quotas/checkpoint.lua

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id

from django.db import models


class QuotaCheckpoint(models.Model):
    """How much of one limit of a day or longer was used when the roll-up job last looked."""

    id = models.CharField(primary_key=True, max_length=64)  # a digest of the key, which has no longest length
    key = models.BinaryField()
    prefix = models.TextField()
    policy = models.TextField()
    # The latest charge, then those before it. quotas/checkpoint.lua explains charges and serials.
    ends = models.BigIntegerField()  # Unix time in seconds
    used = models.BigIntegerField()
    earlier = models.TextField(default="", db_default="")
    serial = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id

    @property
    def charges(self) -> str:
        return f"{self.earlier} {self.ends} {self.used}".lstrip()

    @charges.setter
    def charges(self, text: str) -> None:
        *earlier, ends, used = text.split()
        self.earlier, self.ends, self.used = " ".join(earlier), int(ends), int(used)

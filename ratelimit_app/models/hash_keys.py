from django.db import models


class HashKey(models.Model):
    """The key that identities are hashed with, sealed with one SECRET_KEY. See identity/hash_keys.py."""

    fingerprint = models.CharField(max_length=64, unique=True)  # of that SECRET_KEY
    sealed = models.CharField(max_length=128)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.fingerprint

from rest_framework_api_key.models import AbstractAPIKey


class PartnerKey(AbstractAPIKey):
    pass

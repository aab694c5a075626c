"""A django-tenants project: the tenant model, and URLs."""

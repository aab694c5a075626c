"""A minimal Django project that installs the app as the README says."""

#!/usr/bin/env python
"""Django's commands for the demo. While `make demo` runs, they use its database and its Redis."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "demo_project.settings")
    execute_from_command_line(sys.argv)

"""Why a client was refused, and undoing it. The admin and the commands share these functions."""

"""What the limiter answered."""

from dataclasses import dataclass


@dataclass(slots=True)
class Decision:
    """Times are in seconds. `limit`, `remaining` and `reset_at` describe the tightest limit, if any."""

    allowed: bool
    limit: int | None = None
    remaining: int | None = None
    reset_at: float | None = None
    retry_after: float | None = 0.0  # None when no retry can pass
    violated_policies: tuple[str, ...] = ()
    status: int = 200  # 429 over a limit, 403 blocked, 503 breaker open or store down
    waited: float = 0.0

"""What `/metrics` reports."""

from prometheus_client import Counter, Gauge, Histogram

FRAMES = Counter("aot_frames", "Frames tracked.", ["kind"])
DROPS = Counter("aot_dropped_frames", "Live frames dropped because a newer one was waiting.")
STEP_SECONDS = Histogram(
    "aot_step_seconds",
    "The time that a step held its device.",
    ["kind"],
    buckets=[0.002 * 2**power for power in range(14)],
)
JOBS = Gauge("aot_jobs", "Jobs that are queued or running.", ["status"])
SESSIONS = Gauge("aot_sessions", "Sessions, by where their state is.", ["place"])
WORKERS = Gauge("aot_workers", "Workers that have warmed up.")
BANK_BYTES = Gauge("aot_bank_bytes", "The memory banks of all trackers on the workers.")
FREE_BYTES = Gauge("aot_free_bytes", "What the workers can still reserve.")


def count_step(kind: str, seconds: float) -> None:
    FRAMES.labels(kind).inc()
    STEP_SECONDS.labels(kind).observe(seconds)

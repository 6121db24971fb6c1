"""Runs that were never trained: settings, and a log that is small enough to work with by hand."""

from her.store.manifest import write_manifest


def write_run(planned, curve, steps=None):
    """A test for each success rate of the curve, by default 100 steps apart."""
    steps = steps or [100 * epoch for epoch in range(1, len(curve) + 1)]
    rows = [
        f"{epoch},{step},{epoch},{step // 5},{rate},{7 * epoch}"
        for epoch, (step, rate) in enumerate(zip(steps, curve, strict=True), start=1)
    ]
    planned.folder.mkdir(parents=True, exist_ok=True)
    write_manifest(planned.folder, planned.config, {})
    header = "epoch,env_steps,episodes,updates,success_rate,wall_time"
    (planned.folder / "progress.csv").write_text("\n".join([header, *rows]))

"""The Fetch plugins that the flags switch on."""

from her.base.errors import InputError
from her.base.ids import fetch_task
from her.config.fields import flag_name
from her.config.settings import FETCH, Config, changed_in
from her.plugins.built_in.fetch.coasting import Coast
from her.plugins.built_in.fetch.leash import Leash
from her.plugins.built_in.fetch.meaning import KeepsMeaning
from her.plugins.built_in.fetch.relative import RelativeInputs
from her.plugins.built_in.fetch.symmetry import Symmetry
from her.plugins.loading import PluginSpec


def fetch_specs(config: Config) -> list[PluginSpec]:
    task, flags = fetch_task(config.env_name), [*map(flag_name, changed_in(config, FETCH))]
    if flags and not task:
        raise InputError(f"{flags[0]} is for the Fetch tasks, not {config.env_name}.")
    if config.coast and task != "Slide":
        raise InputError(f"--coast is for Slide's puck, not {config.env_name}.")
    if config.coast and config.demos:
        raise InputError("--coast changes the achieved goal, so --demos would not fit it.")
    if config.leash_share and task == "Reach":
        raise InputError("--leash-share needs an object, and Reach has none.")

    specs = []
    if config.relative_inputs:
        specs.append(PluginSpec(RelativeInputs, {"task": task}, "--relative-inputs"))
    if config.mirror or config.rotations > 1:
        symmetries = {"mirror": config.mirror, "rotations": config.rotations}
        specs.append(
            PluginSpec(Symmetry, symmetries, "--mirror" if config.mirror else "--rotations")
        )
    if config.leash_share:
        leash = {name: getattr(config, f"leash_{name}") for name in ("share", "radius", "spread")}
        specs.append(PluginSpec(Leash, leash | {"grasp": config.leash_grasp}, "--leash-share"))
    if config.coast:
        specs.append(PluginSpec(Coast, {}, "--coast"))
    if specs and config.env_wrappers:
        users = [spec.source for spec in specs]
        specs.append(PluginSpec(KeepsMeaning, {"flags": tuple(users)}, "--env-wrappers"))
    return specs

"""All that training knows about a task."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from her.base.errors import InputError
from her.envs.building.make import Env, is_batch, is_live, make_task, wrapped
from her.envs.building.sharing import SharedInstance, kept_open
from her.envs.building.vector import Batched, batched_in, time_limits_of
from her.envs.scales import Endings, Scales, checked_tolerance
from her.envs.spaces.layout import Layout
from her.envs.spaces.reading import declaration_of, layout_of

Instances = Literal["side by side", "in turn", "one"]
DEFAULT_HORIZON = 1_000
LONGEST_HORIZON = 100_000
SET_HORIZON = """--env-kwargs '{"max_episode_steps": N}'"""


def build_env(
    name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = (), num_envs: int | None = None
) -> Env:
    # The start-up check does the work of Gymnasium's, which would warn once for each instance.
    env = wrapped(make_task(name, kwargs, num_envs, disable_env_checker=True), wrappers)
    return Batched(env, kwargs.get("max_episode_steps")) if is_batch(env) else env


@contextmanager
def shared_env(
    name: str, kwargs: dict[str, Any], wrappers: tuple[str, ...] = (), num_envs: int | None = None
) -> Iterator[Env]:
    """Yield the job's shared instance of this task. Outside a job, it is closed afterwards."""
    arguments = name, kwargs, wrappers, num_envs
    with kept_open() as holder:
        yield holder.instance(arguments, partial(build_env, *arguments))


@dataclass(frozen=True)
class Task:
    """A task's description. It is plain data, so that rank 0 can send it to the others."""

    name: str
    kwargs: dict[str, Any]
    wrappers: tuple[str, ...]
    layout: Layout
    horizon: int
    declares_horizon: bool = True
    tolerance: tuple[float, ...] | None = None  # as the user declared it
    num_envs: int | None = None  # as it was asked for
    batch_rows: int = 0  # of a batched simulator; 0 for a plain environment
    declared_keys: dict[str, Any] = field(default_factory=dict)  # its actor_keys and critic_keys
    camera_keys: tuple[str, ...] = ()  # the images that come from her's own cameras
    is_single: bool = False  # it is declared to have one instance, and may be a real robot
    # The rest was stored with an earlier run, or comes from the start-up check.
    scales: Scales = Scales()  # noqa: RUF009 (it is frozen)
    endings: Endings = field(default_factory=Endings)
    instances: Instances = "in turn"
    replays: bool = False  # a seed and the actions decide an episode
    sees_achieved_goal: bool = True
    info_bytes: int = 0  # memory for one step's `info`; 0 if the rewards cannot read it
    image_bytes: int = 0  # memory for the images that are new in a step
    needs_info: bool = False  # the rewards have read it, so logged steps cannot be rewarded
    residual_range: tuple[float, float] = (0.0, 0.0)  # of what `step` adds to `compute_reward`
    goal_copies: tuple[int, ...] = ()  # the entries of a state that show the desired goal again

    def __post_init__(self) -> None:
        if is_live(self.name):
            object.__setattr__(self, "instances", "one")

    @property
    def has_residuals(self) -> bool:
        return any(self.residual_range)

    @classmethod
    def declared_by(
        cls,
        env: Env,
        name: str,
        kwargs: dict[str, Any],
        wrappers: tuple[str, ...] = (),
        tolerance: Any = None,
        keys: Collection[str] | None = None,
        num_envs: int | None = None,
        image_axes: Mapping[str, str] | None = None,
    ) -> "Task":
        """What the environment says of itself, with no step and no reset."""
        layout = layout_of(env, name, keys, image_axes)
        horizon = min(filter(None, time_limits_of(env)), default=0)
        if horizon and horizon > LONGEST_HORIZON:
            raise InputError(
                f"{name} has episodes of {horizon:,} steps, and the limit is {LONGEST_HORIZON:,}. "
                f"Cut them with {SET_HORIZON}."
            )
        if tolerance is not None and layout.has_goal_image:
            raise InputError(
                f"{name}'s goals hold an image, which has no tolerance. Drop --goal-tolerance, "
                "and report success in info['is_success']."
            )
        if tolerance is None and not layout.has_goal_image:
            tolerance = declaration_of(env, "goal_tolerance")
        if tolerance is not None:
            tolerance = checked_tolerance(tolerance, layout.goal_size)
        batched = batched_in(env)
        declared = filter(env.has_wrapper_attr, ("actor_keys", "critic_keys"))
        return cls(
            name=name,
            kwargs=kwargs,
            wrappers=wrappers,
            layout=layout,
            horizon=horizon or DEFAULT_HORIZON,
            declares_horizon=bool(horizon),
            tolerance=tolerance,
            num_envs=num_envs,
            batch_rows=batched.envs.num_envs if batched else 0,
            declared_keys={setting: env.get_wrapper_attr(setting) for setting in declared},
            camera_keys=tuple(declaration_of(env, "her_camera_keys") or ()),
            is_single=bool(declaration_of(env, "single_instance")),
        )

    def cut_to(self, horizon: int | None) -> "Task":
        """The same task, with episodes no longer than this."""
        return replace(self, horizon=min(self.horizon, horizon or self.horizon))

    def opened(self) -> AbstractContextManager[Env]:
        """The job's shared instance, for a look that changes no training."""
        return shared_env(self.name, self.kwargs, self.wrappers, self.num_envs)

    def shared_instance(self) -> Env:
        """The shared instance, for a user that lasts as long as the job."""
        # Where the workers share a task by need alone, each keeps wrappers of its own.
        has_own_wrappers = self.instances == "one" and not (self.is_single or self.batch_rows)
        inside = () if has_own_wrappers else self.wrappers
        arguments = self.name, self.kwargs, inside, self.num_envs
        shared = SharedInstance(arguments, partial(build_env, *arguments))
        return wrapped(shared, self.wrappers) if has_own_wrappers else shared

    def build(self) -> Env:
        """An instance of the caller's own, if the task allows several."""
        if self.instances == "one":
            return self.shared_instance()
        return build_env(self.name, self.kwargs, self.wrappers, self.num_envs)

    def build_some(self, count: int) -> list[Env]:
        """Build up to `count` environments to step in lock-step, or one batched simulator."""
        return [self.build() for _ in range(self.lock_step_size(count))]

    def lock_step_size(self, most: int) -> int:
        """How many instances can roll out episodes together."""
        return most if self.instances == "side by side" and not self.batch_rows else 1

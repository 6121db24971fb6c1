"""What an addition is: a plugin that a flag switches on, with its `auto` and its needs."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from her.config.settings import Config
from her.envs.task import Task
from her.plugins.plugin import Plugin


class Profile(NamedTuple):
    """What an `auto` is derived from. It never holds the name of a task."""

    config: Config  # the request, in which any derived setting may still be "auto"
    task: Task
    horizon: int  # of training episodes
    lookahead: float  # how far ahead the agent must look, in units of 50 steps
    has_object: bool  # random actions leave some entry of the goal at rest
    users_methods: frozenset[str]  # the hooks of the user's plugins, and the user's losses
    has_images: bool  # the networks see some
    takes_additions: bool  # the whole recipe has been measured for such a run
    logged_steps: Callable[[], int]  # of the dataset, which is read only for this question

    @property
    def stitches_logs(self) -> bool:
        """Whether a critic is to join logged episodes into ways that none of them has taken."""
        return self.takes_additions and bool(self.config.dataset)

    @property
    def learns_to_move_an_object(self) -> bool:
        return self.has_object and self.takes_additions and bool(self.task.scales.tolerances)


class Addition(Plugin):
    """Its class methods get the request. Its hooks read the values in use from `self.run.config`.

    `listing.py` says where it applies.
    """

    flag: ClassVar[str]  # the setting that switches it on
    needs_tolerance: ClassVar[bool] = False  # it measures distances between goals

    @classmethod
    def is_on(cls, config: Config) -> bool:
        value = getattr(config, cls.flag)
        return bool(value) and value != "auto"

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuse settings that it cannot work with. The task is not built yet."""

    @classmethod
    def fitted(cls, config: Config, task: Task) -> Config:
        """Return the settings that it needs on this task, or refuse the task.

        It is asked before `auto` is derived, and again once the user's plugins have had their say.
        """
        return config

    @classmethod
    def derive(cls, profile: Profile) -> Any:
        """Return what `auto` stands for in its flag.

        Give that field the type `float | Auto` or `int | Auto`, and a default that means off. The
        tuned preset then asks for `auto`, as it does for every such field.
        """
        raise NotImplementedError

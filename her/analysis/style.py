"""How a figure looks. `her plot`, `her.plot_runs` and a study's [figure] take the same options."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from matplotlib.colors import is_color_like
from pydantic import BaseModel, ConfigDict, Field

from her.analysis.options import validated
from her.base.errors import InputError

_Inches = Annotated[float, Field(ge=1, le=100)]


class Style(BaseModel):
    """The options refer to a condition by its name, and not by its label."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    labels: dict[str, str] = Field({}, description="a label for each condition that it names")
    order: tuple[str, ...] = Field((), description="a list of conditions")
    colors: dict[str, Any] = Field({}, description="a colour for each condition that it names")
    size: tuple[_Inches, _Inches] | None = Field(None, description="two sides from 1 to 100 inches")
    smooth: int = Field(1, ge=1, description="a number of epochs, from 1 up")
    band: Literal["error", "range", "none"] = Field("error", description="error, range or none")
    each_run: bool = Field(True, description="true or false")
    caption: bool = Field(True, description="true or false")

    @classmethod
    def of(cls, options: Mapping[str, Any], conditions: Collection[str]) -> "Style":
        style = validated(cls, options, "A figure")
        for name in (*style.labels, *style.order, *style.colors):
            if name not in conditions:
                listed = ", ".join(map(repr, conditions))
                raise InputError(f"The figure has no condition {name!r}. It has {listed}.")
        for colour in style.colors.values():
            if not is_color_like(colour):
                raise InputError(f"{colour!r} is not a colour. Give one such as teal or #1f77b4.")
        return style

    def labels_of(self, conditions: Collection[str]) -> list[str]:
        """List the conditions' labels once each, beginning with those of `order`."""
        ordered = (name for name in (*self.order, *conditions) if name in conditions)
        return list(dict.fromkeys(self.labels.get(name, name) for name in ordered))

"""Checks a table of options against a model, whose descriptions say what each field takes."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from her.base.errors import InputError, did_you_mean

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], options: Mapping[str, Any], owner: str) -> Model:
    try:
        return model.model_validate(options)
    except ValidationError as errors:
        first_error = errors.errors()[0]
        name = str(first_error["loc"][0])
        known = model.model_fields
        if name in known:
            raise InputError(
                f"{name} takes {known[name].description}, not {options[name]!r}."
            ) from None
        raise InputError(f"{owner} has no key {name!r}.{did_you_mean(name, known)}") from None

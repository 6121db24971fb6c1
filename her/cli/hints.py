"""What to say about words that a command does not take."""

from collections.abc import Collection, Sequence

from her.base.errors import did_you_mean
from her.config.other_names import TRAIN_FLAGS_ELSEWHERE


def refusal_of(command: str, unknown: Sequence[str], flags: Collection[str]) -> str:
    words = [word.partition("=")[0] for word in unknown]
    advice = TRAIN_FLAGS_ELSEWHERE if command == "train" else {}
    first = words[0]
    message = f"her {command} takes no {first}."
    if first in ("0", "1"):
        message += " A switch takes no value: write --q-filter or --no-q-filter, say."
    elif first.lower() not in advice:
        message += did_you_mean(first, flags)
    for word in words:
        if word.lower() in advice:
            message += f" For {word}, {advice[word.lower()]}."
    return message

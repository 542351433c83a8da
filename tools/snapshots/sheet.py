"""Where a case writes down what each call gave, warned of or raised."""

import random
import re
from pathlib import Path

from .describing import describe, kind

FAILED = object()
HERE = str(Path(__file__).parent)
UNSTABLE = re.compile(r"(?<= at )0x[0-9a-f]+|\b[0-9a-f]{32}\b")
# Dask runs its tasks in no fixed order, so any of several bad parts may be the one that is named.
IN_A_PART = re.compile(r"in (partition|block|the block) .*", re.DOTALL)


class Sheet:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.values, self.heard = {}, []
        self.is_unordered = False

    def dice(self, purpose):
        return random.Random(f"{self.name} {purpose}")

    def hear(self, message, category, filename, *_):
        """Takes the place of `warnings.showwarning`, and notes whether the caller is blamed."""
        place = "the caller" if filename.startswith(HERE) else "a library"
        self.heard.append(f" WARNS {category.__name__} at {place}: {message}")

    def note(self, member, call, show=describe):
        """Writes down the outcome of `call`, and returns its answer or `FAILED`."""
        self.heard.clear()
        try:
            answer = call()
            text = show(answer)  # A lazy answer may raise only now.
        except Exception as error:
            answer = FAILED
            notes = "".join(getattr(error, "__notes__", ()))
            text = self.masked(f"RAISES {kind(error)}: {error}{notes}")
        if self.heard:
            text += self.masked("".join(self.heard))
        self.values[member] = text
        return answer

    def masked(self, text):
        if self.is_unordered:
            text = IN_A_PART.sub("in some part", text)
        return UNSTABLE.sub("…", text.replace(self.folder, "<folder>"))

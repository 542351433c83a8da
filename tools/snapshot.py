"""Records every output of fastreg's public API on seeded cases, or compares with such a record.

    PYTHONPATH=old python tools/snapshot.py record FILE [-k SUBSTRING]
    PYTHONPATH=new python tools/snapshot.py compare FILE [-k SUBSTRING]

It tests whichever fastreg is first on the path. A record holds only for the machine and the
releases of the other packages that made it, so it is not kept in the repository.
"""

import argparse
import gzip
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from snapshots import run

import fastreg

ABSENT = "(not recorded)"


def save(path, cases):
    """Replaces the file in one step, so that a comparison never reads half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.write_bytes(gzip.compress(json.dumps(cases).encode(), 1))
    draft.replace(path)


def load(path, wanted):
    cases = json.loads(gzip.decompress(path.read_bytes()))
    return {name: members for name, members in cases.items() if wanted in name}


def differences(old, new):
    """Yields the case, the member, and its old and new values."""
    for case in old | new:
        if case not in old or case not in new:
            yield case, "the case", *("present" if case in side else ABSENT for side in (old, new))
        elif (before := old[case]) != (after := new[case]):
            for member in before | after:
                pair = before.get(member, ABSENT), after.get(member, ABSENT)
                if pair[0] != pair[1]:
                    yield case, member, *pair


def excerpts(old, new, width=200):
    """Both values, around the first place at which they differ."""
    unequal = (k for k, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    start = max(0, next(unequal, min(len(old), len(new))) - width // 2)
    for text in (old, new):
        part = text[start : start + width].replace("\n", "\\n")
        yield "…" * (start > 0) + part + "…" * (len(text) > start + width)


def report(found, most):
    """Prints one difference for each case before a second of any, and then counts them all."""
    seen = Counter()

    def turn(difference):
        seen[difference[0]] += 1
        return seen[difference[0]]

    for case, member, old, new in sorted(found, key=turn)[:most]:
        print(
            f"{case} :: {member}",
            *map("    {}: {}".format, ("old", "new"), excerpts(old, new)),
            sep="\n",
        )
    families = Counter(case.split("/")[0] for case in seen)
    members = Counter(member for _, member, *_ in found)
    for title, counts in (("Cases by family", families), ("Commonest members", members)):
        print(f"{title}:", ", ".join(f"{name} {count}" for name, count in counts.most_common(10)))
    print(f"{len(found):,} values differ, in {len(seen):,} cases")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "-k", default="", metavar="SUBSTRING", help="only cases with this in their names"
    )
    parser.add_argument("--show", type=int, default=12, help="the most differences to print")
    arguments = parser.parse_args()
    path, start = arguments.file.resolve(), time.perf_counter()
    old = load(path, arguments.k) if arguments.action == "compare" else None
    new = run(arguments.k)
    if not new:
        parser.error(f"no case has {arguments.k!r} in its name")
    print(
        f"{len(new):,} cases and {sum(map(len, new.values())):,} values of "
        f"{Path(fastreg.__file__).parent}, in {time.perf_counter() - start:.0f} s"
    )
    if old is None:
        save(path, new)
    elif found := list(differences(old, new)):
        report(found, arguments.show)
        return 1
    else:
        print("No differences")
    return 0


if __name__ == "__main__":
    sys.exit(main())

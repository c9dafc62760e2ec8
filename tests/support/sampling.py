"""Which cases of a large product `make test` runs. `make test-full` runs them all.

A test marked `sampled` keeps few cases, but enough that each value of each parameter occurs.
`sampled(n)` stops after n of those. `sampled(case=traits)` asks only that each of `traits(case)`
occurs. The choice follows from the cases' names, so it is the same in every run.
"""

import zlib
from collections import defaultdict


def covering(cases, limit=None):
    """The names of a few cases that have all the traits. `cases` maps a name to its traits."""
    shuffled = sorted(cases, key=lambda name: zlib.crc32(name.encode()))
    missing, chosen = set().union(*cases.values()), []
    while missing and len(chosen) != limit:
        chosen.append(max(shuffled, key=lambda name: len(cases[name] & missing)))
        missing -= cases[chosen[-1]]
    return chosen


def _traits(item, splitters):
    values = item.callspec.params
    if unknown := splitters.keys() - values.keys():
        raise TypeError(f"{item.nodeid} is sampled by {sorted(unknown)}, which it does not have.")
    return {
        (parameter, trait)
        for parameter, value in values.items()
        for trait in (splitters[parameter](value) if parameter in splitters else [id(value)])
    }


def left_out(items):
    """The collected tests that only the full tier runs."""
    products, dropped = defaultdict(dict), set()
    for item in items:
        if item.get_closest_marker("full_only"):
            dropped.add(item.nodeid)
        elif marker := item.get_closest_marker("sampled"):
            # Most machines skip the cases for a GPU, so those must not stand for any other.
            on_gpu = item.get_closest_marker("gpu") is not None
            products[item.function, on_gpu, marker.args][item.nodeid] = _traits(item, marker.kwargs)
    for (*_, limit), cases in products.items():
        dropped |= cases.keys() - covering(cases, *limit)
    return [item for item in items if item.nodeid in dropped]

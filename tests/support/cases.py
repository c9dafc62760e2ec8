"""The one table of optimizer cases, for all front ends. A new class or argument must join it."""

import inspect
from dataclasses import dataclass, field
from math import inf
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from support import newer_optimizers as newer
from support import numpy_optimizers as ref
from tf_ops import keras2, legacy, optimizers, train

OURS = {"keras": optimizers, "keras2": keras2, "legacy": legacy, "v1": train}
STOCK = {
    "keras": keras.optimizers,
    "keras2": tf_keras.optimizers,
    "legacy": tf_keras.optimizers.legacy,
    "v1": tf.compat.v1.train,
}
# It follows Keras 3.16. Keras 3.12 has another.
NEWER = {"Muon"} if int(keras.__version__.split(".")[1]) < 16 else set()
UNLIKE_STOCK = {*NEWER, "ScheduleFreeAdamW"}  # Keras's is not the paper's algorithm.

# For each argument: a usual value far from any default, and then the ends of its range. The numbers
# are exact in float32, so that rounding them differently is no excuse for a difference.
BETA_1, BETA_2, PENALTY = (0.75, 0.0), (0.875, 0.0), (1 / 64, 0.0)
VALUES = {
    "learning_rate": (1 / 32, 0.0, 1.0),
    **dict.fromkeys(["beta_1", "beta1", "adam_beta_1"], BETA_1),
    **dict.fromkeys(["beta_2", "beta2", "adam_beta_2"], BETA_2),
    **dict.fromkeys(["rho", "decay", "momentum", "beta"], (0.75, 0.0, 1.0)),
    "epsilon": (1 / 16, 2.0**-60, 1.0),
    **dict.fromkeys(
        ["initial_accumulator_value", "initial_gradient_squared_accumulator_value"], (0.5, 2.0**-60)
    ),
    "l1_regularization_strength": (*PENALTY, inf),
    "l2_regularization_strength": (1.5, 0.0, inf),
    "l2_shrinkage_regularization_strength": PENALTY,
    "learning_rate_power": (-0.375, 0.0, -1.0),
    **dict.fromkeys(["weight_decay", "weight_decay_rate", "adam_weight_decay"], (1 / 8, 0.0, 1.0)),
    "warmup_steps": (4, 1),
    "total_steps": (10, 0, 1),
    "warmup_proportion": (0.25, 0.0, 1.0),
    "min_lr": (1 / 128, 0.0),
    "sma_threshold": (4.25, inf),
    "final_lr": (1 / 16, 0.0),
    "gamma": (0.5, 0.0, inf),
    "base_lr": (1 / 16, 0.0),
    "alpha": (1.5, 0.0),
    "base": (2.0, 1.0),
    "beta_2_decay": (-0.5, 0.0, -inf),
    "epsilon_1": (1 / 16, 1.0),
    "epsilon_2": (1.5, 0.0),
    "clip_threshold": (0.5, inf),
    "muon_a": (3.0, 0.0),
    "muon_b": (-3.25, 0.0),
    "muon_c": (1.25, 0.0),
    "adam_lr_ratio": (0.5, 0.0),
    "ns_steps": (3, 0),
    "rms_rate": (0.5, 0.0, None),
    "initial_scale": (8.0, 1.0),
    "dynamic_growth_steps": (3, 0, 1, inf),
    "exclude_from_weight_decay": (["ias"], []),
    "exclude_from_layer_adaptation": (["kernel"], []),
    "exclude_layers": (["square"], []),
    "beta_3": (0.8125, 0.0),
    "activation": ("tanh",),
    "trust_coefficient": (0.25, 0.0),
    "d0": (1 / 64,),
    "d_coef": (24.0,),
    "growth_rate": (1.03125, 1.0),
    "sync_period": (4, 1),
    "slow_step_size": (0.25, 0.0, 1.0),
    "start_averaging": (2,),
    "average_period": (3, 1),
    "sign_decay_fn": (lambda step: 1 - tf.cast(step, "float32") / 16,),
}
OWN_VALUES = {
    "Lion": {"beta_1": (0.75, 2.0**-60, 1.0), "beta_2": (*BETA_2, 1.0)},
    "Adamax": {"beta_2": (*BETA_2, 1.0)},
    "AdaMaxOptimizer": {"beta2": (*BETA_2, 1.0)},
    "AdamWeightDecayOptimizer": {"beta_1": (*BETA_1, 1.0), "beta_2": (*BETA_2, 1.0)},
    "AdEMAMix": {"beta_3": (0.8125, 0.0, 1.0)},
    "NovoGrad": {"beta_1": (*BETA_1, 1.0), "beta_2": (*BETA_2, 1.0)},
    "Adan": {"weight_decay": (4.0, 0.0)},  # Large enough to tell its two kinds apart.
    "LARS": {"epsilon": (1 / 16, 1.0)},
    "Prodigy": {"learning_rate": (1.5, 0.0), "epsilon": (1 / 16, 1.0)},
    "ScheduleFreeAdamW": {"beta_1": (0.75, 1.0)},
    # Stock divides by these.
    **{name: {"learning_rate": (1 / 32, 1.0)} for name in ("Ftrl", "FtrlOptimizer")},
    "ProximalAdagradOptimizer": {"learning_rate": (1 / 32, 1.0)},
}
# What a front end's base class takes. Many exclude each other, so they come one set at a time.
CLIPS = [
    {name: limit}
    for name, usual in {"clipnorm": 2.5, "global_clipnorm": 3.0, "clipvalue": 0.75}.items()
    for limit in (usual, 0.0, inf)
]
EMA = {"use_ema": True, "ema_momentum": 0.75, "ema_overwrite_frequency": 3}
OPTIONS = {
    "keras": [
        *CLIPS,
        EMA,
        EMA | {"ema_momentum": 0.0, "ema_overwrite_frequency": 1},
        EMA | {"ema_momentum": 1.0},
        {"loss_scale_factor": 8.0},
        {"gradient_accumulation_steps": 3},
    ],
    "keras2": [
        *CLIPS,
        EMA,
        EMA | {"ema_momentum": 0.0, "ema_overwrite_frequency": 1},
        EMA | {"ema_momentum": 1.0},
    ],
    "legacy": [*CLIPS, {"decay": 0.125}],
    "v1": [],
}
NOT_NUMBERS = {"name", "accum_name", "linear_name", "global_step", "inner_optimizer", "optimizer"}
# They change no number, in stock or here.
WITHOUT_EFFECT = {
    "use_locking",
    "use_own_namescope_for_non_slot_vars",
    "relative_step",
    "jit_compile",
}

REFERENCES = {
    "keras": {
        "LazyAdam": ref.lazy_adam,
        "RectifiedAdam": ref.radam,
        "LAMB": ref.lamb,
        "AdaBound": ref.adabound,
        "RowwiseAdagrad": ref.rowwise_adagrad,
        "AdaBelief": newer.adabelief,
        "Yogi": newer.yogi,
        "NovoGrad": newer.novograd,
        "AdEMAMix": newer.ademamix,
        "Adan": newer.adan,
        "LARS": newer.lars,
        "StableAdamW": newer.stable_adamw,
        "Prodigy": newer.prodigy,
        "ScheduleFreeAdamW": newer.schedule_free,
        "Lookahead": newer.lookahead,
        "SWA": newer.swa,
    },
    "keras2": {"RowwiseAdagrad": ref.rowwise_adagrad},
    "legacy": {
        "AdaBelief": newer.by_rows(newer.adabelief),
        "Yogi": newer.by_rows(newer.yogi),
        "NovoGrad": newer.by_rows(newer.novograd),
        "Lookahead": newer.lookahead,
        "SWA": newer.swa,
        "LazyAdam": ref.lazy_adam,
        "RectifiedAdam": ref.radam,
        "LAMB": ref.lamb,
        "AdamW": ref.adamw,
        "SGDW": ref.momentum_w,
    },
    "v1": {
        "LazyAdamOptimizer": ref.lazy_adam,
        "NadamOptimizer": ref.nadam,
        "AMSGradOptimizer": ref.amsgrad,
        "AdaMaxOptimizer": ref.adamax,
        "AdaBoundOptimizer": ref.adabound,
        "RAdamOptimizer": ref.radam,
        "AdamWOptimizer": ref.adamw,
        "MomentumWOptimizer": ref.momentum_w,
        "AdamWeightDecayOptimizer": ref.bert_adam,
        "LAMBOptimizer": ref.lamb,
        "AddSignOptimizer": ref.add_sign,
        "PowerSignOptimizer": ref.power_sign,
    },
}
# The references use Keras's spellings.
SPELLINGS = {
    "beta1": "beta_1",
    "beta2": "beta_2",
    "weight_decay_rate": "weight_decay",
    "use_nesterov": "nesterov",
}


@dataclass(frozen=True)
class Case:
    front: str
    name: str
    arguments: dict = field(default_factory=dict)
    label: str = "defaults"

    def __str__(self):
        return f"{self.front}.{self.name}-{self.label}"

    @property
    def cls(self):
        return getattr(OURS[self.front], self.name)

    @property
    def twin(self):
        """The stock class, or None."""
        return None if self.name in UNLIKE_STOCK else getattr(STOCK[self.front], self.name, None)

    @property
    def parameters(self):
        found = inspect.signature(self.cls).parameters.values()
        return {p.name: p.default for p in found if p.kind == p.POSITIONAL_OR_KEYWORD}

    @property
    def values(self):
        """Of the arguments that are neither flags nor in OPTIONS."""
        known = VALUES | OWN_VALUES.get(self.name, {})
        return {name: known[name] for name in self.parameters if name in known}

    @property
    def flags(self):
        """Each with the value that is not its default."""
        flags = {k: not v for k, v in self.parameters.items() if isinstance(v, bool)}
        return {name: value for name, value in flags.items() if name != "use_ema"}

    def changed(self, changes, label=None):
        label = label or ",".join(f"{name}={value}" for name, value in changes.items())
        return Case(self.front, self.name, self.arguments | changes, label)

    def usual(self):
        """With every number away from its default."""
        return self.changed({name: values[0] for name, values in self.values.items()}, "usual")

    def make(self, stock=False, global_step=None):
        module, extra = (STOCK if stock else OURS)[self.front], {}
        if "global_step" in self.parameters:
            extra["global_step"] = global_step
        if "inner_optimizer" in self.parameters:
            extra["inner_optimizer"] = module.Nadam(1 / 32)
        if "optimizer" in self.parameters:
            extra["optimizer"] = module.Adam(**vars(newer.INNER))
        return getattr(module, self.name)(**self.arguments, **extra)

    def reference(self):
        """For a class without a twin, the function of a `Step`."""
        given = self.parameters | self.arguments
        arguments = SimpleNamespace(**{SPELLINGS.get(k, k): v for k, v in given.items()})
        return lambda step: REFERENCES[self.front][self.name](step, arguments)


def classes(*fronts, twins=None):
    """Each class with its defaults, and with usual values for what it requires."""
    for front in fronts or OURS:
        for name in OURS[front].__all__:
            case = Case(front, name)
            if not hasattr(case.cls, "apply_gradients") or (front == "keras" and name in NEWER):
                continue
            if twins in (None, case.twin is not None):
                required = [k for k in case.values if case.parameters[k] is inspect.Parameter.empty]
                yield case.changed({name: case.values[name][0] for name in required}, "defaults")


def main(*fronts, twins=None):
    """The defaults, the usual values, and those again with each flag turned."""
    for case in classes(*fronts, twins=twins):
        yield case
        yield case.usual()
        yield from (case.usual().changed({name: value}) for name, value in case.flags.items())


def ends():
    """One argument at an end of its range, among usual values, with no flag turned and with all."""
    for case in map(Case.usual, classes()):
        flags = {name: value for name, value in case.flags.items() if name not in WITHOUT_EFFECT}
        for name, (_, *values) in case.values.items():
            for value in values:
                yield case.changed({name: value})
                if flags and name in ("beta_2", "beta2", "rho", "decay", "momentum"):
                    yield case.changed({name: value} | flags)


def with_options():
    for case in classes(twins=True):
        for options in OPTIONS[case.front] if "inner_optimizer" not in case.parameters else []:
            yield case.usual().changed(options)


def drawn(case, random):
    """With values drawn from each range, flags at random and, for a twin, perhaps options."""
    changes = {name: value for name, value in case.flags.items() if random.random() < 0.5}
    for name, (usual, *others) in case.values.items():
        choice = random.random()
        if choice < 0.15 and others:
            changes[name] = others[random.integers(len(others))]
        elif isinstance(usual, float) and name not in (
            "sma_threshold",
            "initial_scale",
            "growth_rate",
        ):
            changes[name] = float(np.float32(usual * random.uniform(0.6, 1.1)))
        else:
            changes[name] = usual
    if case.twin and "inner_optimizer" not in case.parameters:
        clips = [each for each in OPTIONS[case.front] if each in CLIPS]
        changes |= clips[random.integers(len(clips))] if clips and random.random() < 0.6 else {}
        for options in OPTIONS[case.front]:
            changes |= options if options not in CLIPS and random.random() < 0.3 else {}
    return case.changed(changes)


def every(cases):
    return pytest.mark.parametrize("case", list(cases), ids=str)


# What a sample of cases must cover; see sampling.py.
def each_class(case):
    return [case.cls]


def each_class_and_change(case):
    return [case.cls, case.label]


def each_name_and_front_end(case):
    return [case.name, case.front]

"""The files that each format version has stored."""

import functools

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from released import formats, models
from released.formats import Function, Keras2, Keras3, Pickle, Session, Unbuilt, fit
from released.models import IDS, LABELS, reducing_rule, released_rule
from tf_ops import keras2, legacy, optimizers, train
from tf_ops.optimizers import Group


def compact_with_exclusions(model):
    optimizer = optimizers.AdamW(0.05, 0.2, state_dtype="bfloat16", rounding_seed=7, lazy="strict")
    optimizer.exclude_from_weight_decay([model.get_layer("head").kernel], ["bias", "table/"])
    return optimizer


def scaled_nadam(model):
    inner = optimizers.Nadam(0.05, use_ema=True, gradient_accumulation_steps=2, clipnorm=0.5)
    return optimizers.LossScaleOptimizer(inner, 8.0, 2)


def lamb(model):
    return optimizers.LAMB(0.05, 0.8, 0.9, 1e-4, 0.2, ["bias"], ["embeddings"])


def rowwise(model):
    return optimizers.RowwiseAdagrad(0.1, 0.2, weight_decay=0.1)


def keras_step():
    """With the passes before the rule."""
    random = np.random.default_rng(0)
    weights = [keras.Variable(np.float32(random.normal(size=s))) for s in [(11, 4), (12, 3)]]
    table, kernel = (weight.value for weight in weights)
    first = optimizers.Adam(0.05, clipnorm=0.5, state_dtype="bfloat16", lazy=True)
    second = optimizers.Adafactor(0.05, use_ema=True)
    first.build(weights[:1])
    second.build(weights[1:])

    def step():
        with tf.GradientTape() as tape:
            features = tf.reshape(tf.gather(table, IDS), [-1, 12])
            loss = tf_ops.nn.linear_cross_entropy(
                features, kernel, LABELS, ignore_index=-1, chunk_size=3
            )
        by_table, by_kernel = tape.gradient(loss, [table, kernel])
        first.apply([by_table])
        second.apply([by_kernel])
        tf_ops.scatter_add(table, [10, 10], 0.25)

    return [table, kernel, *(v.value for v in first.variables + second.variables)], step


BERT = {"weight_decay_rate": 0.2, "exclude_from_weight_decay": ["bias"]}
VERSION_1 = [
    Keras3("compact.keras", compact_with_exclusions),
    Keras3("rowwise.keras", rowwise),
    Keras3("scaled.keras", scaled_nadam),
    Keras3("lamb.keras", lamb),
    Keras3("muon.keras", lambda _: optimizers.Muon(0.05, exclude_layers=["head"])),
    Keras3("rule.keras", lambda _: released_rule.keras(beta=0.7, weight_decay=0.2)),
    Keras3("compact.weights.h5", compact_with_exclusions),
    Keras3("radam.weights.h5", lambda _: optimizers.RectifiedAdam(0.05, amsgrad=True)),
    Keras3("compact.pickle", compact_with_exclusions),
    Keras3("compact", compact_with_exclusions),
    Keras3("rowwise", rowwise),
    Keras3("adabound", lambda _: optimizers.AdaBound(0.05, amsbound=True, use_ema=True)),
    Keras3("schedule_free", lambda _: optimizers.ScheduleFreeAdamW(0.05)),
    Keras3("muon", lambda _: optimizers.Muon(0.05)),
    Keras3("rule", lambda _: released_rule.keras()),
    Keras2("adamw.h5", lambda _: legacy.AdamW(0.02, 0.05, exclude_from_weight_decay=["bias"])),
    Keras2("radam.h5", lambda _: legacy.RectifiedAdam(0.05, weight_decay=0.2, total_steps=9)),
    Session("saver_lamb", lambda: train.LAMBOptimizer(0.05, **BERT)),
    Session("saver_adamax", lambda: train.AdaMaxOptimizer(0.05)),
    Session("saver_rule", lambda: released_rule.v1()),
    Session("graph_rule", lambda: released_rule.v1(lazy=True), stored_graph=True),
    Session("graph_refs", lambda: train.RAdamOptimizer(0.05), stored_graph=True, resources=False),
    Function("saved_model", keras_step),
]


def grouped(module):
    def make(model):
        groups = [
            Group("table", l2=0.1, lazy="strict", decay_multiplier=2),
            Group([model.get_layer("hidden")], rate_multiplier=0.5),
            Group([model.weights[-1]], rate_multiplier=0),
        ]
        return module.AdamW(0.05, 0.2, groups=groups)

    return make


def lazy_with_decay(module):
    groups = [Group("table", l2=0.1)]
    return lambda _: module.Adagrad(0.1, weight_decay=0.2, lazy="strict", groups=groups)


def open_round(**options):
    """Saved after two of a round's three calls, in the second round."""
    batches = [*models.CHANGING_IDS, *models.CHANGING_IDS[::-2]]

    def optimizer(model):
        return optimizers.AdamW(0.05, 0.2, gradient_accumulation_steps=3, **options)

    return {"optimizer": optimizer, "batches": batches}


def lookahead(model):
    return optimizers.Lookahead(optimizers.Adam(0.05), sync_period=2)


def swa(model):
    return optimizers.SWA(optimizers.SGD(0.1, 0.5), start_averaging=1, average_period=2)


def nested_wrappers(model):
    inner = optimizers.SWA(lookahead(model), average_period=1)
    return optimizers.LossScaleOptimizer(inner, 8.0)


def schedule_free(**options):
    return lambda _: optimizers.ScheduleFreeAdamW(0.05, warmup_steps=2, **options)


def adam(**options):
    return lambda _: optimizers.Adam(0.05, **options)


def pooled(**options):
    return {"table": functools.partial(tf_ops.layers.EmbedReduce, **options)}


def pooled_step():
    variables = [tf.Variable(v, name=name) for name, v in formats.initial_values().items()]
    first = optimizers.RowwiseAdagrad(0.1, groups=[Group("table", l2=0.1, lazy="strict")])
    second = optimizers.Prodigy(d0=0.01)
    first.build(variables[:1])
    second.build(variables[1:])

    def step():
        with tf.GradientTape() as tape:
            loss = models.pooled_loss(*variables)
        grads = tape.gradient(loss, variables)
        first.apply(grads[:1])
        second.apply(grads[1:])

    return [*variables, *(v.value for v in first.variables + second.variables)], step


DECAY = {"weight_decay": 0.2}
SLOW = keras.optimizers.schedules.PolynomialDecay(0.5, 6, 0.9)
NEWER = {
    "adabelief": lambda _: optimizers.AdaBelief(0.05, amsgrad=True, total_steps=9, **DECAY),
    "yogi": lambda _: optimizers.Yogi(0.05, l1_regularization_strength=0.01),
    "novograd": lambda _: optimizers.NovoGrad(0.05, amsgrad=True, **DECAY),
    "ademamix": lambda _: optimizers.AdEMAMix(0.05, beta_3=SLOW, **DECAY),
    "adan": lambda _: optimizers.Adan(0.05, **DECAY),
    "lars": lambda _: optimizers.LARS(0.5, exclude_from_layer_adaptation=["bias"], **DECAY),
    "stable_adamw": lambda _: optimizers.StableAdamW(0.05, **DECAY),
    "prodigy": lambda _: optimizers.Prodigy(d0=0.01, **DECAY),
    "reducing": lambda _: reducing_rule.keras(pull=0.2),
}
KERAS_2_RULE = reducing_rule.keras2  # It must be used before such a model is loaded.
BFLOAT16, FLOAT16 = {"dtype": "bfloat16"}, {"dtype": "float16"}


def changing(kind, name, optimizer, **options):
    """Its batches use other rows in each step, so a row that is wrongly touched shows."""
    return kind(name, optimizer, **{"batches": models.CHANGING_IDS} | options)


keras_3, keras_2 = (functools.partial(changing, kind) for kind in (Keras3, Keras2))

VERSION_2 = [
    *VERSION_1,
    # Groups, and lazy updates with decay and `l2`.
    *(keras_3(f"groups{end}", grouped(optimizers)) for end in (".keras", ".pickle", "")),
    Unbuilt("groups_unbuilt.keras", grouped(optimizers), batches=[IDS]),
    *(keras_3(f"lazy{end}", lazy_with_decay(optimizers)) for end in (".keras", ".weights.h5")),
    keras_3("lazy_adam.keras", lambda _: optimizers.LazyAdam(0.05, **DECAY)),
    # A round of accumulation left open.
    *(
        Keras3(f"open_lazy{end}", **open_round(lazy="strict"))
        for end in (".keras", ".weights.h5", "")
    ),
    Keras3("open_ema.keras", **open_round(use_ema=True)),
    # Keras 2.
    *(keras_2(f"keras2_groups{end}", grouped(keras2)) for end in (".keras", ".h5", "")),
    keras_2("keras2_lazy.h5", lazy_with_decay(keras2)),
    keras_2("keras2_nadam", lambda _: keras2.Nadam(0.05, use_ema=True)),
    *(
        keras_2(f"keras2_compact{end}", lambda _: keras2.Adam(0.05, state_dtype="bfloat16"))
        for end in (".keras", ".h5", "")
    ),
    keras_2("keras2_rowwise.h5", lambda _: keras2.RowwiseAdagrad(0.1, 0.2)),
    keras_2("keras2_adafactor.keras", lambda _: keras2.Adafactor(0.05)),
    keras_2("keras2_rule.keras", lambda _: KERAS_2_RULE(pull=0.2)),
    # The newer optimizers and wrappers.
    *(keras_3(f"{name}.keras", optimizer) for name, optimizer in NEWER.items()),
    *(keras_3(name, NEWER[name]) for name in ("novograd", "prodigy", "reducing")),
    *(keras_3(f"{name}.weights.h5", NEWER[name]) for name in ("adan", "reducing")),
    *(keras_3(f"lookahead{end}", lookahead) for end in (".keras", "")),
    *(keras_3(f"swa{end}", swa) for end in (".keras", ".weights.h5", "")),
    keras_3("swa_after_fit.keras", swa, before_saving=fit),
    keras_3("nested_wrappers.keras", nested_wrappers),
    keras_2("legacy_adabelief.h5", lambda _: legacy.AdaBelief(0.05, **DECAY)),
    keras_2("legacy_yogi.h5", lambda _: legacy.Yogi(0.05)),
    keras_2("legacy_novograd.h5", lambda _: legacy.NovoGrad(0.05, **DECAY)),
    keras_2("legacy_lookahead.h5", lambda _: legacy.Lookahead(legacy.Adam(0.05), 2)),
    keras_2("legacy_swa.h5", lambda _: legacy.SWA(legacy.SGD(0.1, 0.5), 1, 2)),
    # ScheduleFreeAdamW.
    *(keras_3(f"free{end}", schedule_free(**DECAY)) for end in (".keras", ".weights.h5", "")),
    keras_3("free_after_fit.keras", schedule_free(), before_saving=fit),
    keras_3("free_lazy.keras", schedule_free(lazy=True)),
    keras_3("free_compact.keras", schedule_free(state_dtype="bfloat16")),
    # EmbedReduce, and a fused head.
    keras_3("pooled.keras", adam(), layers=pooled(combiner="sqrtn")),
    *(
        keras_3(f"pooled_mask_zero{end}", adam(), layers=pooled(mask_zero=True))
        for end in (".keras", ".pickle")
    ),
    keras_3("fused_head.keras", adam(), before_saving=lambda model: fit(tf_ops.fuse_head(model))),
    # 16-bit weights.
    *(keras_3(f"bfloat16{end}", adam(), layers=BFLOAT16) for end in (".keras", "")),
    keras_3("float16.keras", adam(use_ema=True), layers=FLOAT16),
    keras_3("stochastic.keras", adam(stochastic_rounding=True, rounding_seed=3), layers=BFLOAT16),
    keras_2("keras2_bfloat16", lambda _: keras2.Adam(0.05), layers=BFLOAT16),
    keras_2("legacy_float16.h5", lambda _: legacy.Adam(0.05), layers=FLOAT16),
    # Graphs that hold the lookup and the head.
    # This version could not save the custom gradient of a reduced loss.
    Function("pooled_saved_model", pooled_step, custom_gradients=False),
    Session("graph_pooled", reducing_rule.v1, stored_graph=True, loss=models.pooled_loss),
    # Pickles of settings. No optimizer of Keras 2 can be pickled, stock or ours.
    Pickle(
        "group.pickle",
        lambda: Group("table", 0.5, l2=0.1, lazy=True),
        lambda group: optimizers.SGD(0.1, groups=[group]),
    ),
    Pickle("optimizer.pickle", lambda: optimizers.Lookahead(optimizers.Adan(0.05, lazy=True), 1)),
    Pickle("v1_optimizer.pickle", lambda: train.AdamWOptimizer(0.02, 0.05)),
]

FILES = {"version_1": VERSION_1, "version_2": VERSION_2}

"""Prints a hash of the results of work that is large enough to be cut among threads."""

import hashlib

import numpy as np
import tensorflow as tf

from support.reference import sample, sample_hypers, sample_state
from tf_ops import layers, nn, optimizers, raw_ops, scatter_add
from tf_ops.python.optim import clipping, step
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.library import RULES


def show(name, tensors):
    print(name, hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors)).hexdigest())


random = np.random.default_rng(0)
shape = (4000, 67)
grads = [
    sample(shape, random),
    tf.IndexedSlices(sample((9000, 67), random), tf.constant(random.zipf(1.2, 9000) % 4000)),
]
for name in RULES:
    rule = Rule(name, sample_hypers(name, random), "skip")
    states = [sample_state(name, shape, random) for _ in grads]
    step.apply([step.Update(rule, s[0], g, s[1:]) for s, g in zip(states, grads, strict=True)])
    show(name, states[0] + states[1])
compact = tf.Variable(tf.cast(grads[0], tf.bfloat16))
step.apply([step.Update(Rule("add"), compact, grads[1])], Options(stochastic=("var",)))
show("stochastic rounding", [compact])
table = tf.Variable(grads[0])
show("scatter_add", [scatter_add(table, grads[1].indices, grads[1].values)])
for classes in (5, 500, 200_000):
    logits = sample((1_000_000 // classes, classes), random)
    labels = random.integers(0, classes, len(logits))
    show(
        "cross-entropy", raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)
    )
show("norms", [clipping.squared_norms(grads, [state[0] for state in states], 1.0)])

table = tf.Variable(tf.constant(random.normal(size=(5000, 40)), tf.float32))
ids = tf.RaggedTensor.from_row_lengths(random.zipf(1.2, 30_000) % 5000, [1, 29] * 1000)
weights = tf.Variable(random.uniform(1, 2, 30_000).astype("float32"))
with tf.GradientTape() as tape:
    pooled = nn.embedding_bag(table, ids, ids.with_values(weights + 0), "sum")
by_table, by_weights = tape.gradient(pooled, [table, weights], pooled)
show("bags", [pooled, by_table.values, by_weights])

keyed = layers.DynamicEmbedding(20_000, 32, min_count=2, embeddings_initializer="ones")
optimizer = optimizers.Adagrad()
for _ in range(4):
    with tf.GradientTape() as tape:
        vectors = keyed(np.repeat(random.zipf(1.05, 16_000), 2), training=True)
    optimizer.apply([tape.gradient(vectors, keyed.rows)], [keyed.rows])
assert keyed.stats()["evicted"]
show("raw ids", [*keyed.weights, *optimizer.variables])

towers = [sample((rows, 40), random) for rows in (700, 1500)]
with tf.GradientTape() as tape:
    tape.watch(towers)
    loss = nn.in_batch_softmax_loss(
        *towers, random.zipf(1.5, 1500), random.random(1500), 3, 1, "sum"
    )
show("in-batch softmax", [loss, *tape.gradient(loss, towers)])

"""Float64 NumPy versions of the newer optimizers, called as those of numpy_optimizers.py are.

`make peer-check` compares our classes with the implementations that these follow.
"""

from types import SimpleNamespace

import numpy as np

from support import numpy_optimizers as ref
from support.numpy_optimizers import average, matches

INNER = SimpleNamespace(learning_rate=1 / 32, beta_1=0.75, beta_2=0.875, epsilon=1 / 16)


def by_rows(function):
    """As TensorFlow Addons, which treats the rows that a sparse gradient does not name apart."""
    return lambda x, a: function(x, a, x.rows)


def norm(x):
    return np.sqrt(np.sum(np.square(x)))


def adabelief(x, a, rows=True):
    m = average(x, "m", x.g, a.beta_1)
    news = (1 - a.beta_2) * (x.g - m) ** 2 + a.epsilon
    v = x.state["v"] = a.beta_2 * x.state.get("v", 0) + rows * news
    if a.amsgrad:
        v = x.state["largest"] = np.maximum(x.state.get("largest", 0), v)
    lr, u = ref.rectified(x.t, a, m, v)
    if not a.rectify:
        u = m / (1 - a.beta_1**x.t) / (np.sqrt(v / (1 - a.beta_2**x.t)) + a.epsilon)
    return np.where(rows, x.w - lr * (u + a.weight_decay * x.w), x.w)


def yogi(x, a, rows=True):
    m, v = average(x, "m", x.g, a.beta_1), x.state.get("v", a.initial_accumulator_value)
    side = np.tanh(10 * (v - x.g**2)) if a.activation == "tanh" else np.sign(v - x.g**2)
    v = x.state["v"] = v - (1 - a.beta_2) * side * x.g**2
    rate = ref.adam_rate(x, a) / (np.sqrt(v) + a.epsilon)
    w = x.w - rate * m
    w = np.sign(w) * np.maximum(np.abs(w) - rate * a.l1_regularization_strength, 0)
    return np.where(rows, w / (1 + rate * a.l2_regularization_strength), x.w)


def novograd(x, a, rows=True):
    v = average(x, "v", norm(x.g) ** 2, a.beta_2 if x.t > 1 else 0)
    if a.amsgrad:
        old = x.state.get("largest", 0)
        v = x.state["largest"] = np.where(rows, np.maximum(old, v), old)
    u = x.g / (np.sqrt(v) + a.epsilon) + a.weight_decay * x.w
    u, old = u * (1 - a.beta_1) if a.grad_averaging and x.t > 1 else u, x.state.get("m", 0)
    m = x.state["m"] = np.where(rows, a.beta_1 * old + a.learning_rate * u, old)
    return x.w - rows * m


def ademamix(x, a):
    (m, v), slow = ref.moments(x, a), average(x, "slow", x.g, a.beta_3)
    u = (m / (1 - a.beta_1**x.t) + a.alpha * slow) / (np.sqrt(v / (1 - a.beta_2**x.t)) + a.epsilon)
    return x.w - a.learning_rate * (u + a.weight_decay * x.w)


def adan(x, a):
    change, x.state["last"] = x.g - x.state.get("last", x.g if x.t == 1 else 0), x.g
    m, d, n = (
        average(x, name, value, beta) / (1 - beta**x.t)
        for name, value, beta in [
            ("m", x.g, a.beta_1),
            ("d", change, a.beta_2),
            ("n", (x.g + a.beta_2 * change) ** 2, a.beta_3),
        ]
    )
    step, decay = (
        a.learning_rate * (m + a.beta_2 * d) / (np.sqrt(n) + a.epsilon),
        a.learning_rate * a.weight_decay,
    )
    return x.w * (1 - decay) - step if a.no_prox else (x.w - step) / (1 + decay)


def lars(x, a):
    u = x.g + (0 if matches(x.name, a.exclude_from_weight_decay) else a.weight_decay * x.w)
    if not matches(x.name, a.exclude_from_layer_adaptation) and norm(x.w) * norm(u) > 0:
        u = u * a.trust_coefficient * norm(x.w) / (norm(u) + a.epsilon)
    m = x.state["m"] = a.momentum * x.state.get("m", 0) + a.learning_rate * u
    return x.w - (a.momentum * m + a.learning_rate * u if a.nesterov else m)


def stable_adamw(x, a):
    m, v = ref.moments(x, a)
    m, v = m / (1 - a.beta_1**x.t), v / (1 - a.beta_2**x.t)
    lr = a.learning_rate / max(1, np.sqrt(np.mean(x.g**2 / np.maximum(v, a.epsilon**2))))
    return x.w - lr * (m / (np.sqrt(v) + a.epsilon) + a.weight_decay * x.w)


def prodigy(x, a):
    own = x.shared
    if own.get("t") != x.t:
        _estimate(x, a)
    m = average(x, "m", own["old"] * x.g, a.beta_1)
    v = average(x, "v", (own["old"] * x.g) ** 2, a.beta_2)
    return x.w - own["h"] * (m / (np.sqrt(v) + own["d"] * a.epsilon) + a.weight_decay * x.w)


def _estimate(x, a):
    own, beta3 = x.shared, np.sqrt(a.beta_2) if a.beta_3 is None else a.beta_3
    d = own.get("d", a.d0)
    h = d * (ref.adam_rate(x, a) if a.use_bias_correction else a.learning_rate)
    r, total = beta3 * own.get("r", 0), 0
    for each in x.all:
        start = each.state.setdefault("start", each.w)
        if each.g is not None:
            r += d / a.d0 * h * np.sum(each.g * (start - each.w))
            gain = d / a.d0 * (d if a.safeguard_warmup else h) * each.g
            each.state["s"] = beta3 * each.state.get("s", 0) + gain
            total += np.abs(each.state["s"]).sum()
    own |= {"t": x.t, "old": d, "h": h, "r": r, "d": d}
    if total > 0 and a.learning_rate > 0:
        found = a.d_coef * r / total
        own["largest"] = max(own.get("largest", a.d0), found)
        own["d"] = min(own["largest"], (max(d, found) if d == a.d0 else d) * a.growth_rate)


def _inner_step(x):
    if x.g is None:
        return x.w
    m, v = ref.moments(x, INNER)
    return x.w - ref.adam_rate(x, INNER) * m / (np.sqrt(v) + INNER.epsilon)


def lookahead(x, a):
    slow, w = x.state.setdefault("slow", x.w), _inner_step(x)
    if x.t % a.sync_period == 0:
        w = x.state["slow"] = slow + a.slow_step_size * (w - slow)
    return w


def schedule_free(x, a):
    """With the three sequences of the paper, where ours keeps two."""
    rates = [a.learning_rate * min(1, t / (a.warmup_steps or 1)) for t in range(1, x.t + 1)]
    share = rates[-1] ** 2 / sum(np.square(rates)) if rates[-1] else 0
    z, mean = x.state.get("z", x.w), x.state.get("x", x.w)
    v = average(x, "v", x.g**2, a.beta_2) / (1 - a.beta_2**x.t)
    z = x.state["z"] = z - rates[-1] * (
        x.g / (np.sqrt(v) + a.epsilon) + (a.weight_decay or 0) * x.w
    )
    mean = x.state["x"] = mean + share * (z - mean)
    return (1 - a.beta_1) * z + a.beta_1 * mean


def swa(x, a):
    w, (earlier, rest) = _inner_step(x), divmod(x.t - 1 - a.start_averaging, a.average_period)
    if earlier >= 0 and rest == 0:
        x.state["snapshots"] = [*x.state.get("snapshots", []), w]
    if earlier >= 0:  # What the end of training would give now.
        x.state["mean"] = np.mean(x.state["snapshots"] + ([w] if rest else []), 0)
    return w

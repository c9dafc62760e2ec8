"""Float64 NumPy versions of the optimizers that have no stock twin, from their papers' algorithms.

Each takes one variable's `Step` and the constructor's arguments, and returns the new weights.
"""

import re
from dataclasses import dataclass

import numpy as np


@dataclass
class Step:
    """`g` is the summed gradient, `t` counts from 1, and `rows` masks those that `g` named."""

    name: str
    w: np.ndarray
    g: np.ndarray
    state: dict
    t: int
    rows: np.ndarray
    all: list = ()  # Every variable's in this step. One without a gradient has None for `g`.
    shared: dict | None = None  # The state that is no variable's.


def matches(name, patterns):
    return any(re.search(pattern, name) for pattern in patterns or [])


def average(x, slot, value, beta, rows=True):
    old = x.state.get(slot, 0)
    x.state[slot] = np.where(rows, beta * old + (1 - beta) * value, old)
    return x.state[slot]


def moments(x, a, rows=True):
    """m and v or, where the class keeps it, the largest v so far."""
    m, v = average(x, "m", x.g, a.beta_1, rows), average(x, "v", x.g**2, a.beta_2, rows)
    x.state["largest"] = np.maximum(x.state.get("largest", 0), v)
    keeps_largest = getattr(a, "amsgrad", False) or getattr(a, "amsbound", False)
    return m, x.state["largest"] if keeps_largest else v


def adam_rate(x, a):
    return a.learning_rate * np.sqrt(1 - a.beta_2**x.t) / (1 - a.beta_1**x.t)


def decayed(x, a):
    """Without the learning rate, and only in the named rows."""
    excluded = matches(x.name, getattr(a, "exclude_from_weight_decay", None))
    return x.w if excluded else x.w - x.rows * a.weight_decay * x.w


def adamw(x, a):
    m, v = moments(x, a)
    return decayed(x, a) - adam_rate(x, a) * m / (np.sqrt(v) + a.epsilon)


def amsgrad(x, a):
    m, v = moments(x, a)
    x.state["vhat"] = np.maximum(x.state.get("vhat", 0), v)
    return x.w - adam_rate(x, a) * m / (np.sqrt(x.state["vhat"]) + a.epsilon)


def lazy_adam(x, a):
    m, v = moments(x, a, x.rows)
    return np.where(x.rows, x.w - adam_rate(x, a) * m / (np.sqrt(v) + a.epsilon), x.w)


def nadam(x, a):
    m, v = moments(x, a)
    ahead = a.beta_1 * m + (1 - a.beta_1) * x.g
    return np.where(x.rows, x.w - adam_rate(x, a) * ahead / (np.sqrt(v) + a.epsilon), x.w)


def adamax(x, a):
    m, old = average(x, "m", x.g, a.beta_1, x.rows), x.state.get("u", 0)
    u = x.state["u"] = np.where(x.rows, np.maximum(a.beta_2 * old, np.abs(x.g)), old)
    rate = a.learning_rate / (1 - a.beta_1**x.t)
    return np.where(x.rows, x.w - rate * m / (u + a.epsilon), x.w)


def adabound(x, a):
    m, v = moments(x, a)
    final = a.final_lr * a.learning_rate / a.base_lr if a.base_lr else a.final_lr
    progress = np.float64(a.gamma * x.t)
    low, high = final - final / (progress + 1), final + final / progress
    return x.w - m * np.clip(adam_rate(x, a) / (np.sqrt(v) + a.epsilon), low, high)


def rectified(t, a, m, v):
    """The rate and the direction."""
    lr = a.learning_rate
    if a.total_steps:
        peak = a.total_steps * a.warmup_proportion
        end = max(a.total_steps, peak + 1)  # In Addons the fall takes at least a step.
        lr = lr * t / peak if t <= peak else np.interp(t, [peak, end], [lr, a.min_lr])
    limit = 2 / (1 - a.beta_2) - 1
    rho = limit - 2 * t * a.beta_2**t / (1 - a.beta_2**t)
    u = m / (1 - a.beta_1**t)
    if rho >= getattr(a, "sma_threshold", 5):
        r = np.sqrt((rho - 4) * (rho - 2) * limit / (limit - 4) / (limit - 2) / rho)
        u = r * u / (np.sqrt(v / (1 - a.beta_2**t)) + a.epsilon)
    return lr, u


def radam(x, a):
    lr, u = rectified(x.t, a, *moments(x, a))
    return np.where(x.rows, x.w - lr * (u + a.weight_decay * x.w), x.w)


def direction(x, a, corrected):
    m, v = moments(x, a)
    if corrected:
        m, v = m / (1 - a.beta_1**x.t), v / (1 - a.beta_2**x.t)
    decay = 0 if matches(x.name, a.exclude_from_weight_decay) else a.weight_decay
    return m / (np.sqrt(v) + a.epsilon) + decay * x.w


def bert_adam(x, a):
    return x.w - a.learning_rate * direction(x, a, corrected=False)


def lamb(x, a):
    u = direction(x, a, getattr(a, "bias_correction", True))
    w_norm, u_norm = np.linalg.norm(np.ravel(x.w)), np.linalg.norm(np.ravel(u))
    fixed = matches(x.name, a.exclude_from_layer_adaptation or a.exclude_from_weight_decay)
    ratio = w_norm / u_norm if not fixed and w_norm > 0 and u_norm > 0 else 1
    return x.w - a.learning_rate * ratio * u


def momentum_w(x, a):
    """With a constant rate, Keras's momentum and v1's give the same weights."""
    mu, old = getattr(a, "momentum", 0), x.state.get("a", 0)
    total = x.state["a"] = np.where(x.rows, mu * old + x.g, old)
    change = x.g + mu * total if getattr(a, "nesterov", False) else total
    return decayed(x, a) - x.rows * a.learning_rate * change


def rowwise_adagrad(x, a):
    squares = np.mean(x.g**2, tuple(range(1, x.g.ndim)), keepdims=True)
    x.state["a"] = x.state.get("a", a.initial_accumulator_value) + squares
    return np.where(x.rows, x.w - a.learning_rate * x.g / (np.sqrt(x.state["a"]) + a.epsilon), x.w)


def agreement(x, a):
    decay = float(a.sign_decay_fn(x.t - 1)) if a.sign_decay_fn else 1
    return decay * np.sign(x.g * average(x, "m", x.g, a.beta))


def add_sign(x, a):
    return x.w - a.learning_rate * x.g * (a.alpha + agreement(x, a))


def power_sign(x, a):
    return x.w - a.learning_rate * x.g * a.base ** agreement(x, a)


def rows_of(grad, shape):
    """A mask of the rows that a gradient names, which broadcasts against the variable."""
    if not hasattr(grad, "indices"):
        return True
    return np.isin(np.arange(shape[0]), grad.indices).reshape(-1, *[1] * (len(shape) - 1))

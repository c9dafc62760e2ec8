"""Float64 NumPy versions of the optimizers that have no stock twin, from their papers' algorithms.

Each takes the weights, the summed gradient, a dict for its state, the step from 1, and which rows
the gradient named. It returns the new weights.
"""

import numpy as np


def moments(s, g, beta1=0.9, beta2=0.999, rows=True):
    s["m"] = np.where(rows, beta1 * s.get("m", 0) + (1 - beta1) * g, s.get("m", 0))
    s["v"] = np.where(rows, beta2 * s.get("v", 0) + (1 - beta2) * g * g, s.get("v", 0))
    s["vhat"] = np.maximum(s.get("vhat", 0), s["v"])
    return s["m"], s["v"], s["vhat"]


def adam_rate(lr, t):
    return lr * np.sqrt(1 - 0.999**t) / (1 - 0.9**t)


def adam(w, g, s, t, rows, lr, epsilon=1e-8, amsgrad=False, decay=0):
    m, v, vhat = moments(s, g)
    return w - rows * decay * w - adam_rate(lr, t) * m / (np.sqrt(vhat if amsgrad else v) + epsilon)


def lazy_adam(w, g, s, t, rows, lr, epsilon=1e-8):
    m, v, _ = moments(s, g, rows=rows)
    return w - rows * adam_rate(lr, t) * m / (np.sqrt(v) + epsilon)


def nadam(w, g, s, t, rows, lr):
    m, v, _ = moments(s, g)
    return w - rows * adam_rate(lr, t) * (0.9 * m + 0.1 * g) / (np.sqrt(v) + 1e-8)


def adamax(w, g, s, t, rows, lr):
    m, _, _ = moments(s, g, rows=rows)
    s["u"] = np.where(rows, np.maximum(0.999 * s.get("u", 0), np.abs(g)), s.get("u", 0))
    return w - rows * lr / (1 - 0.9**t) * m / (s["u"] + 1e-8)


def adabound(w, g, s, t, rows, lr, amsbound=False, final_lr=0.1, gamma=1e-3):
    m, v, vhat = moments(s, g)
    rate = adam_rate(lr, t) / (np.sqrt(vhat if amsbound else v) + 1e-8)
    return w - m * np.clip(
        rate, final_lr - final_lr / (gamma * t + 1), final_lr + final_lr / (gamma * t)
    )


def radam(w, g, s, t, rows, lr, amsgrad=False, decay=0, total=0, warmup=0.1, min_lr=0):
    m, v, vhat = moments(s, g)
    if total:
        lr = np.interp(t, [0, total * warmup, total], [0, lr, min_lr])
    limit = 2 / 0.001 - 1
    rho = limit - 2 * t * 0.999**t / (1 - 0.999**t)
    u = m / (1 - 0.9**t)
    if rho >= 5:
        r = np.sqrt((rho - 4) * (rho - 2) * limit / (limit - 4) / (limit - 2) / rho)
        u = r * u / (np.sqrt((vhat if amsgrad else v) / (1 - 0.999**t)) + 1e-7)
    return w - rows * lr * (u + decay * w)


def bert_adam(w, g, s, t, rows, lr, decay=0):
    m, v, _ = moments(s, g)
    return w - lr * (m / (np.sqrt(v) + 1e-6) + decay * w)


def lamb(w, g, s, t, rows, lr, decay=0, adapt=True, corrected=True):
    m, v, _ = moments(s, g)
    if corrected:
        m, v = m / (1 - 0.9**t), v / (1 - 0.999**t)
    u = m / (np.sqrt(v) + 1e-6) + decay * w
    norms = np.linalg.norm(np.ravel(w)), np.linalg.norm(np.ravel(u))
    return w - lr * u * (norms[0] / norms[1] if adapt and all(norms) else 1)


def momentum(w, g, s, t, rows, lr, mu, decay=0, nesterov=False):
    s["a"] = np.where(rows, mu * s.get("a", 0) + g, s.get("a", 0))
    return w - rows * (decay * w + lr * (g + mu * s["a"] if nesterov else s["a"]))


def rowwise_adagrad(w, g, s, t, rows, lr):
    s["a"] = s.get("a", 0.1) + np.mean(g * g, tuple(range(1, g.ndim)), keepdims=True)
    return w - lr * g / (np.sqrt(s["a"]) + 1e-7)


def add_sign(w, g, s, t, rows, lr, sign_decay=lambda step: 1):
    m, _, _ = moments(s, g)
    return w - lr * g * (1 + sign_decay(t - 1) * np.sign(g * m))


def power_sign(w, g, s, t, rows, lr, base=np.e):
    m, _, _ = moments(s, g)
    return w - lr * g * base ** np.sign(g * m)


def rows_of(grad, shape):
    """A mask of the rows that a gradient names, which broadcasts against the variable."""
    if not hasattr(grad, "indices"):
        return True
    return np.isin(np.arange(shape[0]), grad.indices).reshape(-1, *[1] * (len(shape) - 1))

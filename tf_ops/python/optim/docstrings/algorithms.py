"""Each optimizer's formula and paper.

`shrink(x, c)` moves x towards zero by c. Norms, sums and means are over one variable.
"""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Algorithm:
    """`arguments` holds those that are its own, or that mean something else here."""

    paper: str
    formula: str
    arguments: dict[str, str] = field(default_factory=dict)


_M = """
    m = beta_1 * m + (1 - beta_1) * grad"""
_MOMENTS = f"""{_M}
    v = beta_2 * v + (1 - beta_2) * grad**2"""
_RATE = """
    rate = learning_rate * sqrt(1 - beta_2**t) / (1 - beta_1**t) / (sqrt(v) + epsilon)"""
_CORRECTED = """
    u = m / (1 - beta_1**t) / (sqrt(v / (1 - beta_2**t)) + epsilon)"""
_RECTIFIED = """
    limit = 2 / (1 - beta_2) - 1
    length = limit - 2 * t * beta_2**t / (1 - beta_2**t)
    r = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    adaptive = r / (sqrt(v / (1 - beta_2**t)) + epsilon) if length >= sma_threshold else 1
    var -= learning_rate * (adaptive * m / (1 - beta_1**t) + weight_decay * var)"""
_PLAIN_DECAY = """
    var -= weight_decay * var"""
_SHRINK = "  # Moves it towards zero, and no further."

_ADAM = Algorithm(
    "Kingma and Ba, Adam: A Method for Stochastic Optimization, 2015.",
    f"""{_MOMENTS}{_RATE}
    var -= rate * m""",
)
_DECOUPLED = "Loshchilov and Hutter, Decoupled Weight Decay Regularization, 2019."
_SGD = Algorithm(
    "Sutskever et al., On the Importance of Initialization and Momentum in Deep Learning, 2013.",
    """
    m = momentum * m - learning_rate * grad
    var += momentum * m - learning_rate * grad if nesterov else m""",
)
_MOMENTUM = replace(
    _SGD,
    formula="""
    accum = momentum * accum + grad
    var -= learning_rate * (grad + momentum * accum if use_nesterov else accum)""",
)
_ADAGRAD = (
    "Duchi, Hazan and Singer, Adaptive Subgradient Methods for Online Learning and Stochastic "
    "Optimization, 2011."
)
_RMSPROP = Algorithm(
    "Tieleman and Hinton, lecture 6.5 of Neural Networks for Machine Learning, 2012.",
    """
    ms = rho * ms + (1 - rho) * grad**2
    mom = momentum * mom + learning_rate * grad / sqrt(ms + epsilon)
    var -= mom""",
)
_ADAMAX = replace(
    _ADAM,
    formula=f"""{_M}
    v = maximum(beta_2 * v, abs(grad))
    var -= learning_rate / (1 - beta_1**t) * m / (v + epsilon)""",
)
_NADAM = "Dozat, Incorporating Nesterov Momentum into Adam, 2016."
_LAMB = Algorithm(
    "You et al., Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes, 2020.",
    f"""{_MOMENTS}{_CORRECTED} + weight_decay * var
    var -= learning_rate * norm(var) / norm(u) * u  # The ratio is 1 if either norm is 0.""",
    {"bias_correction": "Whether m and v are divided as above."},
)
_RADAM = Algorithm(
    "Liu et al., On the Variance of the Adaptive Learning Rate and Beyond, 2020.",
    _MOMENTS + _RECTIFIED,
)
_PROXIMAL = "Duchi and Singer, Efficient Learning using Forward-Backward Splitting, 2009."
_SIGN = "Bello et al., Neural Optimizer Search with Reinforcement Learning, 2017."
_AGREEMENT = """
    m = beta * m + (1 - beta) * grad
    agreement = sign_decay * sign(grad) * sign(m)"""

# By a class's name, in v1 without "Optimizer". Its namespace comes first where they differ.
ALGORITHMS = {
    "Adam": _ADAM,
    "LazyAdam": _ADAM,
    "AMSGrad": Algorithm(
        "Reddi, Kale and Kumar, On the Convergence of Adam and Beyond, 2018.",
        f"""{_MOMENTS}
    vhat = maximum(vhat, v){_RATE.replace("(v)", "(vhat)")}
    var -= rate * m""",
    ),
    **dict.fromkeys(
        ["optimizers.AdamW", "keras2.AdamW"],
        Algorithm(_DECOUPLED, f"\n    var -= learning_rate * weight_decay * var{_ADAM.formula}"),
    ),
    "AdamW": Algorithm(_DECOUPLED, _PLAIN_DECAY + _ADAM.formula),
    "SGDW": Algorithm(_DECOUPLED, _PLAIN_DECAY + _SGD.formula),
    "MomentumW": Algorithm(_DECOUPLED, _PLAIN_DECAY + _MOMENTUM.formula),
    "AdamWeightDecay": Algorithm(
        "Devlin et al., BERT: Pre-training of Deep Bidirectional Transformers for Language "
        "Understanding, 2019.",
        f"""{_MOMENTS}
    var -= learning_rate * (m / (sqrt(v) + epsilon) + weight_decay_rate * var)""",
    ),
    "SGD": _SGD,
    "Momentum": _MOMENTUM,
    "GradientDescent": Algorithm(
        "Robbins and Monro, A Stochastic Approximation Method, 1951.", "var -= learning_rate * grad"
    ),
    "RMSprop": _RMSPROP,
    "RMSProp": replace(_RMSPROP, formula=_RMSPROP.formula.replace("rho", "decay")),
    **{
        name: Algorithm(
            _ADAGRAD, f"\n    accum += grad**2\n    var -= learning_rate * grad / {root}"
        )
        for name, root in [
            ("Adagrad", "sqrt(accum + epsilon)"),
            ("legacy.Adagrad", "(sqrt(accum) + epsilon)"),
            ("AdagradOptimizer", "sqrt(accum)"),
        ]
    },
    "RowwiseAdagrad": Algorithm(
        "Mudigere et al., Software-Hardware Co-design for Fast and Scalable Training of Deep "
        "Learning Recommendation Models, 2022.",
        """
    accum += mean(grad**2)  # Over each row.
    var -= learning_rate * grad / (sqrt(accum) + epsilon)""",
    ),
    "AdagradDA": Algorithm(
        _ADAGRAD,
        f"""
    sum += grad
    squares += grad**2
    pull = shrink(sum, (global_step + 1) * l1){_SHRINK}
    var = -learning_rate * pull / ((global_step + 1) * learning_rate * l2 + sqrt(squares))""",
    ),
    "Adadelta": Algorithm(
        "Zeiler, ADADELTA: An Adaptive Learning Rate Method, 2012.",
        """
    accum = rho * accum + (1 - rho) * grad**2
    update = grad * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
    accum_update = rho * accum_update + (1 - rho) * update**2
    var -= learning_rate * update""",
    ),
    "Adamax": _ADAMAX,
    "AdaMax": _ADAMAX,
    **{
        name: Algorithm(
            _NADAM,
            f"""{_MOMENTS}
    mu, mu_next = (beta_1 * (1 - 0.96**{power} / 2) for s in (t, t + 1))
    product *= mu
    ahead = mu_next * m / (1 - product * mu_next) + (1 - mu) * grad / (1 - product)
    var -= learning_rate * ahead / (sqrt(v / (1 - beta_2**t)) + epsilon)""",
        )
        for name, power in [("Nadam", "s"), ("legacy.Nadam", "(0.004 * s)")]
    },
    "NadamOptimizer": Algorithm(
        _NADAM,
        f"""{_MOMENTS}{_RATE}
    var -= rate * (beta_1 * m + (1 - beta_1) * grad)""",
    ),
    "Ftrl": Algorithm(
        "McMahan et al., Ad Click Prediction: a View from the Trenches, 2013.",
        f"""
    p = -learning_rate_power
    growth = (accum + grad**2)**p - accum**p
    linear += grad + 2 * l2_shrinkage * var - growth / learning_rate * var
    accum += grad**2
    pull = shrink(linear, l1){_SHRINK}
    var = -pull / ((accum**p + beta) / learning_rate + 2 * l2)""",
        {"beta": "Damps the first steps."},
    ),
    "ProximalGradientDescent": Algorithm(
        _PROXIMAL,
        f"""
    var = shrink(var - learning_rate * grad, learning_rate * l1){_SHRINK}
    var /= 1 + learning_rate * l2""",
    ),
    "ProximalAdagrad": Algorithm(
        _PROXIMAL,
        f"""
    accum += grad**2
    rate = learning_rate / sqrt(accum)
    var = shrink(var - rate * grad, rate * l1){_SHRINK}
    var /= 1 + rate * l2""",
    ),
    "Lion": Algorithm(
        "Chen et al., Symbolic Discovery of Optimization Algorithms, 2023.",
        """
    var -= learning_rate * sign(beta_1 * m + (1 - beta_1) * grad)
    m = beta_2 * m + (1 - beta_2) * grad""",
        {"beta_1": "The share of m in the step.", "beta_2": "How much of m each step keeps."},
    ),
    "AddSign": Algorithm(
        _SIGN,
        f"""{_AGREEMENT}
    var -= learning_rate * (alpha + agreement) * grad""",
        {"alpha": "The factor without any agreement."},
    ),
    "PowerSign": Algorithm(
        _SIGN,
        f"""{_AGREEMENT}
    var -= learning_rate * base**agreement * grad""",
        {"base": "The factor at full agreement."},
    ),
    "Lamb": replace(_LAMB, formula=_LAMB.formula.replace(" + weight_decay * var", "")),
    "LAMB": _LAMB,
    "Adafactor": Algorithm(
        "Shazeer and Stern, Adafactor: Adaptive Learning Rates with Sublinear Memory Cost, 2018.",
        """
    beta = 1 - t**beta_2_decay
    v = beta * v + (1 - beta) * (grad**2 + epsilon_1)  # A matrix keeps it by rows and columns.
    u = grad / sqrt(v)
    rate = minimum(learning_rate, 1 / sqrt(t)) * maximum(epsilon_2, sqrt(mean(var**2)))
    var -= rate * u / maximum(1, sqrt(mean(u**2)) / clip_threshold)""",
        {
            "beta_2_decay": "How quickly beta nears 1. It is negative.",
            "epsilon_1": "Keeps v away from zero.",
            "epsilon_2": "The least scale that a variable counts as having.",
            "clip_threshold": "The largest root mean square of a step, before the rate.",
            "relative_step": "It has no effect, here or in stock.",
        },
    ),
    "RectifiedAdam": _RADAM,
    "RAdam": replace(_RADAM, formula=_RADAM.formula.replace("sma_threshold", "5")),
    "AdaBound": Algorithm(
        "Luo et al., Adaptive Gradient Methods with Dynamic Bound of Learning Rate, 2019.",
        f"""{_MOMENTS}{_RATE}
    final = final_lr * learning_rate / base_lr if base_lr else final_lr
    var -= clip(rate, final * (1 - 1 / (gamma * t + 1)), final * (1 + 1 / (gamma * t))) * m""",
        {
            "final_lr": "The rate that all elements close in on.",
            "gamma": "How quickly they do.",
            "base_lr": "The first value of a schedule, so that `final` follows it in proportion.",
        },
    ),
    "AdaBelief": Algorithm(
        "Zhuang et al., AdaBelief Optimizer: Adapting Stepsizes by the Belief in Observed "
        "Gradients, 2020.",
        f"""{_M}
    v = beta_2 * v + (1 - beta_2) * (grad - m)**2 + epsilon{_RECTIFIED}""",
        {"rectify": "If False, r is 1 and v is trusted from the first step."},
    ),
    "Yogi": Algorithm(
        "Zaheer et al., Adaptive Methods for Nonconvex Optimization, 2018.",
        f"""{_M}
    v += (1 - beta_2) * sign(grad**2 - v) * grad**2{_RATE}
    var = shrink(var - rate * m, rate * l1){_SHRINK}
    var /= 1 + rate * l2""",
        {
            "activation": '"sign", or "tanh" for `tanh(10 * x)` in its place.',
            "initial_accumulator_value": "What v starts at.",
        },
    ),
    "NovoGrad": Algorithm(
        "Ginsburg et al., Stochastic Gradient Methods with Layer-wise Adaptive Moments for "
        "Training of Deep Networks, 2019.",
        """
    v = beta_2 * v + (1 - beta_2) * sum(grad**2)  # In the first step, that sum.
    m = beta_1 * m - learning_rate * (grad / (sqrt(v) + epsilon) + weight_decay * var)
    var += m""",
        {"grad_averaging": "Whether the rate is multiplied by `1 - beta_1` after the first step."},
    ),
    "AdEMAMix": Algorithm(
        "Pagliardini, Ablin and Grangier, The AdEMAMix Optimizer: Better, Faster, Older, 2024.",
        f"""{_MOMENTS}
    slow = beta_3 * slow + (1 - beta_3) * grad
    u = (m / (1 - beta_1**t) + alpha * slow) / (sqrt(v / (1 - beta_2**t)) + epsilon)
    var -= learning_rate * (u + weight_decay * var)""",
        {"beta_3": "How much of `slow` each step keeps.", "alpha": "The weight of `slow`."},
    ),
    "Adan": Algorithm(
        "Xie et al., Adan: Adaptive Nesterov Momentum Algorithm for Faster Optimizing Deep "
        "Models, 2022.",
        f"""
    change = grad - last_grad  # In the first step, 0.{_M}
    d = beta_2 * d + (1 - beta_2) * change
    n = beta_3 * n + (1 - beta_3) * (grad + beta_2 * change)**2
    u = m / (1 - beta_1**t) + beta_2 * d / (1 - beta_2**t)
    var -= learning_rate * u / (sqrt(n / (1 - beta_3**t)) + epsilon)
    var /= 1 + learning_rate * weight_decay""",
        {
            "beta_2": "How much of d each step keeps, and the weight of the change.",
            "beta_3": "How much of n each step keeps.",
            "no_prox": "Whether to decay as AdamW does, in place of the last line.",
        },
    ),
    "LARS": Algorithm(
        "You, Gitman and Ginsburg, Large Batch Training of Convolutional Networks, 2017.",
        """
    u = grad + weight_decay * var
    ratio = trust_coefficient * norm(var) / (norm(u) + epsilon)  # It is 1 if either norm is 0.
    m = momentum * m + learning_rate * ratio * u
    var -= m""",
        {"trust_coefficient": "A step's length as a share of the variable's, before the rate."},
    ),
    "StableAdamW": Algorithm(
        "Wortsman et al., Stable and Low-Precision Training for Large-Scale Vision-Language "
        "Models, 2023.",
        f"""{_MOMENTS}{_CORRECTED} + weight_decay * var
    rms = sqrt(mean(grad**2 / maximum(v / (1 - beta_2**t), epsilon**2)))
    var -= learning_rate / maximum(1, rms) * u""",
    ),
    "Prodigy": Algorithm(
        "Mishchenko and Defazio, Prodigy: An Expeditiously Adaptive Parameter-Free Learner, 2023.",
        """
    h = d * learning_rate
    m = beta_1 * m + (1 - beta_1) * d * grad
    v = beta_2 * v + (1 - beta_2) * (d * grad)**2
    s = beta_3 * s + d / d0 * h * grad
    r = beta_3 * r + d / d0 * h * sum(grad * (first_var - var))  # Over all variables.
    d = maximum(d, d_coef * r / sum(abs(s)))  # Likewise.
    var -= h * (m / (sqrt(v) + d * epsilon) + weight_decay * var)""",
        {
            "beta_3": "How much of s and r each step keeps. None is the root of `beta_2`.",
            "use_bias_correction": "Whether h is multiplied by Adam's bias correction.",
            "safeguard_warmup": "Whether s takes d in place of h, lest a warm-up raise d.",
            "d0": "What d starts at.",
            "d_coef": "Scales the estimate. Tune this, and not the rate.",
            "growth_rate": "The most that d is multiplied by in a step, after its first rise.",
        },
    ),
    "Muon": Algorithm(
        "Jordan et al., Muon: An Optimizer for Hidden Layers in Neural Networks, 2024.",
        """
    m = momentum * m + grad
    x = grad + momentum * m if nesterov else m
    x /= norm(x)
    x = muon_a * x + (muon_b * x @ x.T + muon_c * x @ x.T @ x @ x.T) @ x  # ns_steps times.
    var -= learning_rate * rms_rate * sqrt(max(var.shape)) * x""",
        {
            **dict.fromkeys(["adam_beta_1", "adam_beta_2", "adam_weight_decay"], "AdamW's."),
            **dict.fromkeys(["muon_a", "muon_b", "muon_c"], "A coefficient of the iteration."),
            "adam_lr_ratio": "AdamW's rate as a share of `learning_rate`.",
            "exclude_layers": "Regular expressions. Matrices whose path matches go to AdamW.",
            "exclude_embeddings": "Whether embeddings do.",
            "ns_steps": "How often the iteration runs.",
            "rms_rate": "Matches the step's size to AdamW's. None leaves out both factors.",
        },
    ),
    "ScheduleFreeAdamW": Algorithm(
        "Defazio et al., The Road Less Scheduled, 2024.",
        """
    v = beta_2 * v + (1 - beta_2) * grad**2
    u = grad / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
    z -= learning_rate * u  # z starts at var.
    x += share * (z - x)  # Each step counts as the square of the highest rate so far.
    var = (1 - beta_1) * z + beta_1 * x  # `eval()` sets it to x.""",
        {
            "beta_1": "How near to the average the gradients are taken.",
            "warmup_steps": "Over so many, the rate rises from zero.",
        },
    ),
    "Lookahead": Algorithm(
        "Zhang et al., Lookahead Optimizer: k Steps Forward, 1 Step Back, 2019.",
        """
    if t % sync_period == 0:  # After the inner step. `slow` starts at the weights.
        slow += slow_step_size * (var - slow)
        var = slow""",
        {"sync_period": "How many steps run ahead.", "slow_step_size": "The share that is kept."},
    ),
    "SWA": Algorithm(
        "Izmailov et al., Averaging Weights Leads to Wider Optima and Better Generalization, 2018.",
        """
    if t > start_averaging and (t - 1 - start_averaging) % average_period == 0:
        average = (snapshots * average + var) / (snapshots + 1)  # After the inner step.
        snapshots += 1  # The end of training adds one too, unless its last step did.""",
        {
            "start_averaging": "How many steps come before the one of the first snapshot.",
            "average_period": "The steps from one snapshot to the next.",
        },
    ),
    "LossScaleOptimizer": Algorithm(
        "Micikevicius et al., Mixed Precision Training, 2018.",
        """
    if all gradients are finite:
        the inner optimizer steps with grad / scale
        scale *= 2  # After dynamic_growth_steps such steps in a row.
    else:
        scale /= 2""",
        {
            "inner_optimizer": "One of ours.",
            "initial_scale": "What the scale starts at.",
            "dynamic_growth_steps": "How many good steps double it.",
            "kwargs": "None: set clipping and decay on the inner optimizer.",
        },
    ),
}

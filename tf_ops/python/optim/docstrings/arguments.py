"""What each argument means, unless an algorithm says otherwise."""

_PATTERNS = "Regular expressions, searched in variables' names"

ARGUMENTS = {
    "learning_rate": "The step size: a number or, in Keras, a schedule.",
    **dict.fromkeys(["beta_1", "beta1"], "How much of m each step keeps."),
    **dict.fromkeys(["beta_2", "beta2"], "How much of v each step keeps."),
    **dict.fromkeys(["rho", "decay"], "How much of the averages each step keeps."),
    **dict.fromkeys(["momentum", "beta"], "How much of the momentum each step keeps."),
    **dict.fromkeys(["nesterov", "use_nesterov"], "Whether to look one step of momentum ahead."),
    **dict.fromkeys(["amsgrad", "amsbound"], "Whether to use the largest v so far in place of v."),
    "epsilon": "Keeps the divisor away from zero.",
    "adaptive_epsilon": "Whether to multiply epsilon by `sqrt(1 - beta_2**t)`.",
    "centered": "Whether to subtract the square of the average gradient under the root.",
    "initial_accumulator_value": "What the accumulator starts at.",
    "initial_gradient_squared_accumulator_value": "What `squares` starts at.",
    "learning_rate_power": "Zero or negative. Zero gives a fixed rate.",
    "l1_regularization_strength": "l1, which drives weights to exactly zero.",
    "l2_regularization_strength": "l2, which shrinks them.",
    "l2_shrinkage_regularization_strength": "l2_shrinkage, a penalty that joins the gradient.",
    **dict.fromkeys(
        ["weight_decay", "weight_decay_rate"],
        "As in the formula, or else `var -= learning_rate * weight_decay * var` comes first.",
    ),
    "exclude_from_weight_decay": f"{_PATTERNS}. Those that match do not decay.",
    "exclude_from_layer_adaptation": f"{_PATTERNS}. For those that match, the ratio is 1.",
    "sma_threshold": "The `length` from which v is trusted.",
    "total_steps": "If set, the rate rises from zero and then falls in a line until this step.",
    "warmup_proportion": "The share of `total_steps` over which the rate rises.",
    "min_lr": "The rate at `total_steps` and after.",
    "sign_decay_fn": "A function of `global_step` that gives `sign_decay`, which is otherwise 1.",
    "global_step": "The variable that counts steps.",
    "optimizer": "The one to wrap, or its name.",
    "clipnorm": "Limits the norm of each variable's gradient.",
    "clipvalue": "Limits each element of the gradients.",
    "global_clipnorm": "Limits the norm of all gradients together.",
    "use_ema": "Whether to keep a moving average of the weights, which the end of `fit` applies.",
    "ema_momentum": "How much of that average each step keeps.",
    "ema_overwrite_frequency": "If set, the weights become their average every so many steps.",
    "loss_scale_factor": "A fixed factor on the loss, which is taken off the gradients.",
    "gradient_accumulation_steps": "If set, a step takes the mean gradient of so many calls.",
    **dict.fromkeys(["jit_compile", "use_locking"], "It has no effect on the fused step."),
    **dict.fromkeys(["accum_name", "linear_name"], "A suffix for that slot's name."),
    "use_own_namescope_for_non_slot_vars": "Whether the powers of the betas get a name scope.",
    "name": "The optimizer's name.",
}

# What `**kwargs` takes, by namespace.
KEYWORDS = {
    "optimizers": "The base options of `keras.optimizers.Optimizer`, and ours.",
    "keras2": "The base options of `tf_keras.optimizers.Optimizer`, and ours.",
    "legacy": "Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.",
}

OPTIONS = """\
Beside Keras's base options, it takes these keywords:
    lazy: Only the rows in a sparse gradient change. Not for Lamb, LAMB, Adafactor, Muon,
        Prodigy and ScheduleFreeAdamW, nor with `use_ema`.
    groups: A list of `Group`s, which give some variables other settings.
    state_dtype: "bfloat16" halves the slots, which then round stochastically.
    stochastic_rounding: False rounds 16-bit weights to the nearest value, and loses small updates.
    rounding_seed: Another seed gives other noise for both."""

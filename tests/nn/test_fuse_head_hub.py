"""keras-hub's causal language models, tiny and with random weights."""

import functools

import numpy as np
import pytest
from support.heads import CLASSES, assert_trains_alike, compiled, formed_logits

import tf_ops

keras_hub = pytest.importorskip("keras_hub", reason="`make hub-check` installs it")
models = keras_hub.models
SIZES = {"vocabulary_size": CLASSES, "num_layers": 2, "hidden_dim": 16, "intermediate_dim": 32}


def gpt2():
    return models.GPT2CausalLM(
        models.GPT2Backbone(**SIZES, num_heads=2, max_sequence_length=8, dropout=0)
    )


def gemma():
    heads = {"num_query_heads": 2, "num_key_value_heads": 1, "head_dim": 8}
    return models.GemmaCausalLM(models.GemmaBackbone(**SIZES, **heads, final_logit_soft_cap=3))


def gemma_with_lora():
    model = gemma()
    model.backbone.enable_lora(2)
    return model


def text(random):
    ids = (random.integers(0, CLASSES, (20, 1)) + np.arange(9, dtype="int32")) % CLASSES
    real = np.arange(9) < random.integers(3, 10, (20, 1))
    return {"token_ids": ids[:, :-1], "padding_mask": real[:, :-1]}, ids[:, 1:], real[:, 1:]


@pytest.mark.parametrize(
    ("make", "xla"), [(gpt2, False), (gpt2, True), (gemma, False), (gemma_with_lora, False)]
)
def test_trains_as_without(make, xla, random):
    # At a high rate, a transformer would magnify the errors of rounding.
    assert_trains_alike(make, *text(random), jit_compile=xla, rate=0.02)


@pytest.mark.parametrize("make", [gpt2, gemma])
def test_forms_no_logits_and_generates_as_before(make, random):
    model, data = compiled(make, sampler="greedy"), text(random)
    before = model.generate(data[0], stop_token_ids=None)["token_ids"]
    assert formed_logits(model, data)
    assert not formed_logits(tf_ops.fuse_head(model), data)
    model.generate_function = None
    np.testing.assert_array_equal(model.generate(data[0], stop_token_ids=None)["token_ids"], before)


@pytest.mark.parametrize("mask_token_id", [None, 0, 30])
@pytest.mark.parametrize("kind", ["metrics", "weighted_metrics"])
def test_perplexity(mask_token_id, kind, random):
    def make():
        model, metric = gpt2(), keras_hub.metrics.Perplexity(True, mask_token_id)
        model.compile = functools.partial(model.compile, **{kind: [metric]})
        return model

    assert_trains_alike(make, *text(random), rate=0.02)

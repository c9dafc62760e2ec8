import codecs
import re
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from tf_ops.python.tools.bench.corpus import Corpus
from tf_ops.python.tools.cli import demo
from tf_ops.python.tools.cli.main import main

TEXT = "Zwölf Boxkämpfer jagen Viktor quer\nüber den großen Sylter Deich 東京\n" * 5


def corpus_of(tmp_path, data):
    (tmp_path / "text").write_bytes(data)
    return Corpus.of(tmp_path / "text")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_every_encoding_gives_the_same_tokens(tmp_path, mark, encoding, line_end):
    corpus = corpus_of(tmp_path, mark + TEXT.replace("\n", line_end).encode(encoding))
    assert corpus.vocabulary_size == 13
    np.testing.assert_array_equal(corpus.ids, np.tile(np.arange(1, 13), 5))


def test_text_from_windows_is_read(tmp_path):
    text = "Die Straße war über Nacht völlig leer, und die Bäume standen schön im Regen.\r\n" * 5
    ids = [corpus_of(tmp_path, text.encode(encoding)).ids for encoding in ("cp1252", "utf-8")]
    np.testing.assert_array_equal(*ids)


@pytest.mark.parametrize("text", ["नमस्ते दुनिया किताबें", "می\u200cخندم שָׁלוֹם x", "தமிழ் か\u3099 ọ̀rọ̀"])
def test_word_keeps_its_marks(tmp_path, text):
    np.testing.assert_array_equal(
        corpus_of(tmp_path, f"{text}. ".encode() * 10).ids, [1, 2, 3] * 10
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "Cannot read .*: No such file"),
        (b"", "is empty"),
        (b"too few words", "holds 3 words"),
        (bytes(1000), "is a binary file"),
        (np.arange(500, dtype="<i2").tobytes(), "is a binary file"),
        (np.random.default_rng(0).bytes(1000), "is a binary file"),
    ],
    ids=["missing", "empty", "short", "zeros", "numbers", "noise"],
)
def test_unusable_file_gets_one_line(tmp_path, data, message):
    if data is not None:
        (tmp_path / "text").write_bytes(data)
    with pytest.raises(SystemExit, match=message) as caught:
        main(["demo", "--text", str(tmp_path / "text")])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "peers"), [([], ["Keras"]), (["--xla"], ["Keras", "Keras with XLA"])]
)
def test_demo_trains_both_models(tmp_path, capsys, options, peers):
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    main(["demo", "--text", str(tmp_path / "text"), "--steps", "20", *options])
    out = capsys.readouterr().out
    rows = re.findall(r"^(Keras|Keras with XLA|tf_ops) +([\d.]+) +\d+ +[\d.]+ +[\d.]+$", out, re.M)
    assert [name for name, _ in rows] == [*peers, "tf_ops"] * 2
    *theirs, ours = (float(held_out) for _, held_out in rows[: len(peers) + 1])
    assert all(ours <= each < np.log(13) / 2 for each in theirs)
    assert "and reaches its held-out loss" in out


@pytest.mark.parametrize(
    ("xla_loss", "outcome"),
    [(1.5, "loss 2.0 times as fast, at step 2"), (0.5, "did not reach its held-out loss")],
)
def test_each_peer_is_compared_at_its_own_loss(capsys, xla_loss, outcome):
    def course(*checks):
        return SimpleNamespace(checks=[demo.Check(*each) for each in checks], seconds=[1, 1])

    ours = course((2.0, 1, 1.0), (1.0, 2, 4.0))
    demo.show({"Keras": course((2.0, 1, 8.0)), "XLA": course((xla_loss, 1, 8.0)), "tf_ops": ours})
    beside_keras, beside_xla = capsys.readouterr().out.splitlines()[-2:]
    assert "loss 8.0 times as fast, at step 1" in beside_keras and outcome in beside_xla


def test_demo_says_so_if_keras_loss_is_not_reached(capsys):
    rates, ones = iter([0.1, 0.001]), np.ones([12, 1])

    def make():
        model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile(keras.optimizers.SGD(next(rates)), "mse")
        return model

    demo.compare(demo.Task(make, lambda count: (ones[:count],) * 2, (ones, ones), 2), 2)
    assert "did not reach its held-out loss in 6 steps" in capsys.readouterr().out


def test_equal_ngrams_share_a_row_and_held_out_passages_are_apart():
    corpus = Corpus(np.arange(3200, dtype="int32") % 1600, 1600)
    (bags, parts), (held_out, _) = (
        corpus.ngram_bags(2000, 10**9, 0, each) for each in (False, True)
    )
    assert bags.shape == (2000, 32 + 31 + 30)
    assert set(parts) == set(range(16))
    assert len(np.unique(bags)) == 45 * 93  # The text repeats, so its 90 passages are 45.
    assert not set(bags.ravel()) & set(held_out.ravel())


@pytest.mark.parametrize(("encoding", "said"), [("utf-8", []), ("utf-16", ["utf_16"])])
def test_demo_names_an_encoding_that_is_not_utf_8(tmp_path, capsys, monkeypatch, encoding, said):
    monkeypatch.setattr(demo, "compare", lambda *_: None)
    monkeypatch.setattr(demo, "warm_up", lambda _: None)
    (tmp_path / "text").write_text(TEXT, encoding)
    demo.run(tmp_path / "text", 1)
    assert re.findall(r"was read as (\w+)", capsys.readouterr().out) == said

"""`nn.IdMap` against a Python dict."""

import collections
import warnings

import numpy as np
import pytest
import tensorflow as tf
from support import keyed

from tf_ops import raw_ops
from tf_ops.nn import IdMap
from tf_ops.python.nn.id_map import by_stock, layout

pytestmark = pytest.mark.filterwarnings("ignore:.*has refused ids")


def step(id_map, *batches):
    """Returns the rows that were reset."""
    reset = []
    for ids in batches:
        id_map(tf.constant(ids, tf.int64), training=True)
    id_map.end_step(lambda rows: reset.extend(rows.numpy().tolist()))
    return reset


def held(id_map):
    return set(id_map.items().ids.tolist())


def arrays_of(id_map):
    return {name: getattr(id_map, name).numpy() for name in layout.NAMES}


class Reference:
    """What the docs say of a small map. It leaves open which of equally used ids goes."""

    def __init__(self, capacity, min_count, evict, max_age):
        self.capacity, self.min_count, self.evict, self.max_age = (
            capacity,
            min_count,
            evict,
            max_age,
        )
        self.uses, self.sightings = {}, collections.Counter()
        self.step = self.admitted = self.evicted = self.refused = self.uses_lost = 0
        self.era = (0, 0)

    def rank(self, id_):
        count, last = self.uses[id_]
        return (0 if self.evict == "lru" else count, last)

    def drop(self, id_):
        del self.uses[id_]
        self.evicted += 1

    def train(self, ids, stays):
        """`stays` are the ids that the map still has after these, which settles ties."""
        now, found = self.step + 1, set(self.uses)
        for id_ in sorted(ids, key=lambda id_: id_ not in found):
            if id_ in self.uses:
                self.uses[id_] = (self.uses[id_][0] + 1, now)
                continue
            self.sightings[id_] = self.sightings[id_] + 1 if self.min_count > 1 else 1
            if self.sightings[id_] < self.min_count:
                continue
            if len(self.uses) == self.capacity:
                idle = [each for each, (_, last) in self.uses.items() if last < now]
                if not (self.evict and idle):
                    self.refused += 1
                    continue
                victim = min(idle, key=lambda each: (self.rank(each), each in stays))
                self.uses_lost += max(self.uses[victim][0] - self.min_count - 2, 0)
                self.drop(victim)
            self.uses[id_] = (self.sightings.pop(id_), now)
            self.admitted += 1

    def end_step(self):
        self.step += 1
        churn = self.admitted - self.era[1] + 256 * self.uses_lost
        if self.step - self.era[0] >= 16 and churn >= 3 * self.capacity:
            self.era, self.uses_lost = (self.step, self.admitted), 0
            self.uses = {id_: (count // 2, last) for id_, (count, last) in self.uses.items()}
        for id_, (_, last) in list(self.uses.items()):
            if self.max_age and self.step - last > self.max_age:
                self.drop(id_)


@pytest.mark.sampled
@pytest.mark.parametrize("capacity", [1, 7, 40])
@pytest.mark.parametrize("min_count", [1, 3])
@pytest.mark.parametrize("evict", ["lfu", "lru", None])
@pytest.mark.parametrize("max_age", [None, 5])
def test_random_steps_equal_a_dict(capacity, min_count, evict, max_age, random, tmp_path):
    options, every = (capacity, min_count, evict, max_age), keyed.hard_ids()
    id_map, reference, rows = IdMap(*options), Reference(*options), {}
    for number in range(60):
        for _ in range(random.integers(1, 3)):
            ids = every[(random.zipf(1.3, random.integers(0, 12)) + number) % len(every)]
            found = id_map(ids, training=True).numpy().tolist()
            assert found == [rows.get(id_, 0) for id_ in ids.tolist()]
            reference.train(ids.tolist(), held(id_map))
            assert held(id_map) == set(reference.uses)
            rows = {id_: row for id_, row in keyed.as_dict(id_map.items()).items() if row}
        reset = step(id_map)
        reference.end_step()
        before, rows = rows, keyed.as_dict(id_map.items())
        assert set(rows) == set(reference.uses)
        assert len(set(rows.values())) == len(rows) and set(rows.values()) <= {
            *range(1, capacity + 1)
        }
        assert reset == sorted(row for id_, row in rows.items() if id_ not in before)
        assert all(rows.get(id_, row) == row for id_, row in before.items())
        assert id_map(every).numpy().tolist() == [rows.get(id_, 0) for id_ in every.tolist()]
        totals = {
            name: getattr(reference, name) for name in ("admitted", "evicted", "refused", "step")
        }
        assert id_map.stats() == totals | {"capacity": capacity, "held": len(rows)}
        if number % 20 == 9:
            path = tf.train.Checkpoint(map=id_map).write(str(tmp_path / "map"))
            id_map = IdMap(*options)
            tf.train.Checkpoint(map=id_map).read(path).assert_consumed()
    assert reference.evicted or not (evict or max_age)


@pytest.mark.parametrize("evict", ["lfu", "lru"])
def test_large_map_keeps_what_is_used_and_never_refuses_a_steady_stream(evict, random):
    """Beyond 4,096 rows it ranks samples. The used ids come first, so their rows are neighbours."""
    id_map, used = IdMap(40_000, evict=evict), -1 - np.arange(15_000)
    for number in range(20):
        step(id_map, used[number % 2 :: 2], random.integers(0, 2**63, 5000))
        stats = id_map.stats()
        assert stats["held"] == min(stats["admitted"], 40_000) and not stats["refused"]
    ids, rows = id_map.items()
    assert stats["admitted"] == 15_000 + 20 * 5000
    assert sorted(rows) == list(range(1, 40_001))
    np.testing.assert_array_equal(id_map(ids), rows)
    raw_ops.IdMapCheck(**arrays_of(id_map))


def test_batch_that_needs_every_row_gets_it(random):
    id_map = IdMap(10_000)
    for _ in range(3):
        ids = random.integers(0, 2**63, 10_000)
        step(id_map, ids)
        assert held(id_map) == set(ids.tolist())


def test_frequent_ids_outlast_a_flood_but_not_for_ever():
    id_map = IdMap(8)
    step(id_map, [-1] * 100)
    for number in range(200):
        step(id_map, range(4 * number, 4 * number + 4))
        assert -1 in held(id_map) or number > 80
    assert -1 not in held(id_map)


def test_ids_that_were_once_popular_make_room_for_those_in_use(random):
    """500 ids are in use at a time, in a map with room for 2,000."""
    id_map, misses = IdMap(2000), []
    for number in range(600):
        ids = 50 * (number // 10) + random.integers(0, 500, 256)
        misses.append(np.mean(id_map(ids) == 0))
        step(id_map, ids)
    # It misses 7%. A map that held every id would miss 2%, and one that ages only by its
    # admissions 40%.
    assert np.mean(misses[-150:]) < 0.1


def test_large_map_finds_old_ids_within_a_quarter_of_their_age():
    id_map = IdMap(200_000, max_age=20)
    step(id_map, np.arange(200_000))
    counts = []
    for _ in range(26):
        step(id_map, [7])
        counts.append(id_map.stats()["held"])
    assert counts[:20] == [200_000] * 20 and counts[-1] == 1


def test_ids_with_like_hashes_never_displace_a_held_one():
    id_map, ids = IdMap(100), keyed.sharing_both_buckets(20)
    step(id_map, ids, keyed.sharing_the_first_bucket(40))
    assert held(id_map) == {*ids[:16], *keyed.sharing_the_first_bucket(40)}
    assert id_map.stats()["refused"] == 4


def test_full_buckets_make_room_by_moving_an_id():
    """The first sixteen fill the last id's buckets, and each has an empty one elsewhere."""
    hashes = [half << 32 | 2**30 + i for half in (0, 2**31) for i in range(8)]
    ids = [*map(keyed.id_with_hash, hashes), keyed.id_with_hash(2**31)]
    id_map = IdMap(17)
    step(id_map, ids)
    assert id_map(ids).numpy().tolist() == list(range(1, 18))


def test_stock_ops_find_the_same_rows(random):
    id_map, every = IdMap(200, padding_id=5), np.r_[keyed.hard_ids(), 5, 6, 7]
    step(id_map, random.permutation(every[:-2])[:70])
    id_map([6], training=True)  # It has no vector yet.
    found = by_stock.find(id_map.records.handle, id_map.index.handle, tf.constant(every), [5])
    np.testing.assert_array_equal(found, id_map(every))
    assert found[-3:].numpy().tolist() == [-1, 0, 0] and len(set(found.numpy())) > 60


def test_rare_ids_take_bounded_memory_and_are_not_admitted(random):
    id_map = IdMap(10_000, min_count=3)
    for _ in range(5):
        step(id_map, np.repeat(random.integers(0, 2**63, 10_000), 2), [-1])
    assert held(id_map) == {-1}
    assert sum(array.nbytes for array in arrays_of(id_map).values()) <= 64 * 10_000


@pytest.mark.parametrize("capacity", [2**12, 2**14 - 1, 2**30])
def test_map_takes_at_most_64_bytes_a_row(capacity):
    assert (
        sum(8 * np.prod(shape) for shape in layout.shapes(capacity, 2).values())
        <= 64 * capacity + 2**13
    )


def test_forms_of_ids_and_strings():
    id_map = IdMap(5, padding_id="", vocabulary=["b", "é"])
    ragged = tf.ragged.constant([[["é", "c"]], [[], ["", "b"]]])
    assert id_map(ragged).to_list() == [[[2, 0]], [[], [-1, 1]]]
    assert id_map(ragged.to_sparse()).values.numpy().tolist() == [2, 0, -1, 1]
    assert id_map("b") == 1
    fingerprints = tf.strings.to_hash_bucket_fast(["b", "é"], 2**63 - 1)
    np.testing.assert_array_equal(id_map.items().ids, fingerprints)
    unsigned = IdMap(5, vocabulary=[-1, 255])
    assert unsigned(np.uint64([2**64 - 1])) == 1 and unsigned(np.uint8([255])) == 2


def test_step_in_a_function_resets_before_it_hands_out_the_rows():
    id_map, table = IdMap(4), tf.Variable(tf.zeros([5]))

    @tf.function
    def train(ids, limit):
        def reset(rows):
            tf.debugging.assert_less(tf.size(rows), limit)
            table.assign(tf.tensor_scatter_nd_update(table, rows[:, None], tf.cast(rows, "float")))

        id_map(ids, training=True)
        id_map.end_step(reset)

    with pytest.raises(tf.errors.InvalidArgumentError):
        train(tf.constant([8, 9]), tf.constant(1))
    assert id_map([8, 9]).numpy().tolist() == [0, 0]
    train(tf.constant([7, 7]), tf.constant(9))
    assert tf.gather(table, id_map([8, 9, 7])).numpy().tolist() == [1, 2, 3]


def test_evict_by_hand():
    id_map = IdMap(10, evict=None)
    for ids in [1, 1, 1, 2], [3, 3], [4], [5, 5, 5]:
        step(id_map, ids)
    id_map.evict(max_age=2)
    assert held(id_map) == {3, 4, 5}
    id_map.evict(keep=2)
    assert id_map.items(since=4).deleted.tolist() == [1, 2, 4]
    assert sorted(step(id_map, [6, 7, 8])) == [1, 2, 4]


def test_changes_need_a_log_that_reaches_back():
    id_map = IdMap(100)  # Its log has 1,074 places.
    for number in range(14):
        step(id_map, np.arange(100) + 100 * number)
    assert id_map.items(since=4).deleted.tolist() == list(range(300, 1300))
    with pytest.raises(ValueError, match="reaches back to step 4"):
        id_map.items(since=3)
    with pytest.raises(ValueError, match="has trained for 14 steps"):
        id_map.items(since=15)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_refusal_warns_once(wrap):
    id_map = IdMap(2, evict=None)
    admit = wrap(lambda ids: id_map(ids, training=True))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        admit(tf.constant([1, 2]))
        assert not caught
        admit(tf.constant([3, 4]))
        admit(tf.constant([3, 1]))
    assert ["Raise its capacity of 2" in str(each.message) for each in caught] == [True]
    assert id_map.stats()["refused"] == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"capacity": 2**31}, "from 1 to 2,000,000,000, but is 2147483648. For more ids"),
        ({"capacity": 0}, "`capacity` must be"),
        ({"capacity": 2.5}, "`capacity` must be"),
        ({"capacity": float("nan")}, "`capacity` must be"),
        ({"min_count": 1001}, "`min_count` must be"),
        ({"evict": "fifo"}, "`evict` must be"),
        ({"max_age": 0}, "`max_age` must be"),
        ({"padding_id": 0.5}, "`padding_id` must be"),
        ({"vocabulary": [1, 2, 3, 4]}, "has 4 ids, but `capacity` is 3"),
        ({"vocabulary": ["a", "b", "a"]}, "repeats an id: a at position 2"),
        ({"vocabulary": [4, 0], "padding_id": 0}, "has `padding_id`"),
        ({"vocabulary": [[1]]}, "must be a vector"),
        ({"vocabulary": [1.0]}, "must be integers or strings"),
        ({"vocabulary": "words.txt"}, "must be a sequence"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        IdMap(**{"capacity": 3} | arguments)


def test_bad_ids():
    with pytest.raises(TypeError, match=r"dtype float32.*int64"):
        IdMap(3)(tf.constant([1.0]))
    with pytest.raises(TypeError, match="`padding_id` is 0, but the ids have dtype string"):
        IdMap(3, padding_id=0)(["a"])
    id_map = IdMap(3)
    with pytest.raises(ValueError, match="jit_compile=False"):
        tf.function(lambda ids: id_map(ids, training=True), jit_compile=True)(tf.constant([1]))


def busy_map(random):
    """It has rows in every state."""
    id_map = IdMap(30, min_count=2, max_age=3)
    for number in range(12):
        step(id_map, random.integers(3 * number, 3 * number + 12, 20))
    id_map([-1, -1], training=True)
    return id_map


def use_everything(id_map):
    step(id_map, np.repeat(np.arange(20, 70), 2))
    id_map.evict(keep=5, max_age=1)
    step(id_map, np.repeat(np.arange(70, 90), 2))


@pytest.mark.parametrize("name", ["counters", "records", "index", "newcomers", "deletions"])
@pytest.mark.parametrize("value", [-1, 2**31, 0x0000000100000001])
def test_spoiled_array_raises(name, value, random):
    id_map = busy_map(random)
    variable = getattr(id_map, name)
    variable.assign(np.full(variable.shape, value))
    for use in id_map.stats, id_map.items, lambda: id_map([1]), lambda: step(id_map, [1]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="is spoiled"):
            use()


@pytest.mark.parametrize("in_place", [False, True])
def test_spoiled_word_raises_or_leaves_a_sound_map(in_place, random):
    """A write in place escapes the check of the whole map, so there each op must guard itself."""
    id_map, raised = busy_map(random), 0
    sound = arrays_of(id_map)
    for _ in range(150):
        for name, array in sound.items():
            getattr(id_map, name).assign(array)
        name = random.choice(["counters", "records", "index", "newcomers", "sightings"])
        change, bit = (
            np.zeros_like(sound[name]),
            random.choice([0, 2, 5, 31, 32, 37, 45, 61, 62, 63]),
        )
        change.flat[random.choice(np.flatnonzero(sound[name]))] = np.int64(1) << bit
        if in_place:
            id_map.stats()
            getattr(id_map, name).assign_add((sound[name] ^ change) - sound[name])
        else:
            getattr(id_map, name).assign(sound[name] ^ change)
        try:
            use_everything(id_map)
        except tf.errors.InvalidArgumentError as error:
            raised += 1
            assert "is spoiled" in error.message
            continue
        if not in_place:
            raw_ops.IdMapCheck(**arrays_of(id_map))
    assert raised > 30

"""The sample that `make test` takes of a product of cases."""

import itertools

from support.sampling import covering, left_out

pytest_plugins = ["pytester"]
PRODUCT = {"".join(each): set(each) for each in itertools.product("abcde", "xyz", "01")}


def test_few_cases_cover_every_value_in_whatever_order_they_come():
    chosen = covering(PRODUCT)
    assert (len(chosen), set("".join(chosen))) == (5, set("abcdexyz01"))
    assert covering(dict(reversed(PRODUCT.items()))) == chosen
    assert covering(PRODUCT, 2) == chosen[:2]


def test_markers_leave_out_what_they_say(pytester):
    pytester.makeini("[pytest]\nmarkers=sampled\n  full_only\n  gpu")
    items = pytester.getitems("""
        import pytest
        from pytest import mark

        @mark.parametrize("n", range(6))
        def test_plain(n): ...

        @mark.full_only
        def test_long(): ...

        @mark.sampled(n=lambda n: [n % 3])
        @mark.parametrize("n", range(6))
        @mark.parametrize("device", ["cpu", pytest.param("gpu", marks=mark.gpu)])
        def test_product(n, device): ...
    """)
    kept = [item for item in items if item not in left_out(items)]
    assert [item.originalname for item in kept] == 6 * ["test_plain"] + 6 * ["test_product"]
    covered = {(each.callspec.params["device"], each.callspec.params["n"] % 3) for each in kept[6:]}
    assert covered == set(itertools.product(["cpu", "gpu"], range(3)))

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from provenbench.worker.backends import host
from provenbench.worker.gate.fixture import Guarded
from provenbench.worker.gate.layouts import Layout


@st.composite
def views(draw):
    shape = draw(st.lists(st.integers(1, 6), max_size=3))
    dtype = draw(st.sampled_from(["u1", "f4", "c16"]))
    whole = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    view = whole[(*(draw(st.slices(n)) for n in shape), ...)]
    if draw(st.booleans()):
        view = np.broadcast_to(view, (3, *view.shape))
    return view.transpose(draw(st.permutations(range(view.ndim))))


@given(views())
def test_new_array_lies_as_the_view_does(view):
    array = Guarded(host.Device(), Layout.from_array(view)).array
    np.copyto(array, view.copy())
    assert (array.strides, array.ctypes.data % 64) == (view.strides, view.ctypes.data % 64)
    assert np.array_equal(array, view) and not np.shares_memory(array, view)


@given(views())
def test_dense_is_what_a_copy_of_raw_memory_keeps(view):
    places = [np.dot(index, view.strides) for index in np.ndindex(view.shape)]
    layout = Layout.from_array(view)
    assert layout.is_dense == (sorted(places) == list(range(0, view.nbytes, view.itemsize)))
    assert layout.may_overlap == (len(set(places)) < view.size)


def test_gaps_count_towards_the_cache_as_far_as_they_share_lines():
    x = np.zeros(6400, np.float32)
    found = [
        Layout.from_array(v).touched_bytes
        for v in (x, x[::2], x[::64], np.broadcast_to(x, (9, 6400)))
    ]
    assert found == [25_600, 25_596, 6400, 25_600]

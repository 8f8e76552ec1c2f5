import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endian
from endian import ElementType, Limits
from endian.sparse import BlockSparse, Coo, Csr
from tests.oracle import array_of, codes_of, in_other_order, random_codes, same_values

MATRIX = np.array([[0, 1, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0], [0, 0, 3, 258]], np.int16)
INDEX_TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i2", "<i4"]


def test_the_three_layouts():
    coo = Coo.from_dense(MATRIX)
    assert (coo.values.tolist(), coo.indices.tolist()) == ([1, 2, 3, 258], [1, 4, 14, 15])
    assert Coo.from_dense(MATRIX, linear=False).indices.tolist() == [[0, 1], [1, 0], [3, 2], [3, 3]]
    csr = Csr.from_dense(MATRIX)
    assert (csr.indices.tolist(), csr.indptr.tolist()) == ([1, 0, 2, 3], [0, 1, 2, 2, 4])
    assert csr.indices.dtype == csr.indptr.dtype == np.int64
    block = BlockSparse.from_dense(MATRIX, (1, 2))
    assert block.indices.tolist() == [[0, 1, 3], [0, 0, 1]] and block.indices.dtype == np.int32
    assert block.values.tolist() == [[[0, 2, 3], [1, 0, 258]]]


@pytest.mark.parametrize("element", ElementType, ids=str)
def test_every_type_through_every_layout(element):
    if element is ElementType.STRING:
        dense = np.array(["a", "", "é"] * 8, object)
    else:
        dense = array_of(element, random_codes(element, 24))
        dense.view(np.uint8).reshape(24, -1)[::3] = 0
    dense = dense.reshape(4, 6)
    given = dense if element is ElementType.STRING else in_other_order(dense)
    for start in (
        Coo.from_dense(given),
        Csr.from_dense(given),
        BlockSparse.from_dense(given, (2, 3)),
    ):
        for each in (start, start.to_coo(), start.to_csr(), start.to_block((4, 2))):
            assert each.type is element and same_values(each.to_dense(), dense)
    assert same_values(Coo.from_dense(dense.T, linear=False).to_dense(), dense.T)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.complex128])
def test_only_all_bits_zero_is_zero(dtype):
    assert Coo.from_dense(np.array([0, -0.0, np.nan, 0], dtype)).indices.tolist() == [1, 2]


def test_a_signalling_nan_is_moved_untouched():
    dense = array_of(ElementType.FLOAT, [0, 0x7F800001])
    assert codes_of(Coo.from_dense(dense).to_dense()) == [0, 0x7F800001]


@pytest.mark.parametrize(
    ("largest", "dtype"), [(None, "i1"), (127, "i1"), (128, "i2"), (32767, "i2"), (32768, "i4")]
)
def test_the_narrowest_index_type_holds_the_largest_stored_index(largest, dtype):
    dense = np.zeros(40_000, bool)
    dense[[largest] if largest else []] = True
    assert Coo.from_dense(dense).indices.dtype == dtype


def test_an_index_type_that_is_too_narrow_is_refused():
    with pytest.raises(endian.MalformedError, match="index 199 does not fit INT8"):
        Coo.from_dense(np.ones(200), index_dtype=np.int8)


@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_narrow_indices_do_not_wrap(dtype):
    coo = Coo([7, 8], np.array([[99, 98], [3, 1]], dtype), (100, 100))
    assert coo.linear_indices().tolist() == [9998, 301]
    assert np.flatnonzero(coo.to_dense()).tolist() == [301, 9998]
    csr = Csr([7], np.array([99], dtype), np.array([0] * 100 + [1], dtype), (100, 100))
    assert csr.to_dense()[99, 99] == 7
    block = BlockSparse(np.ones((2, 2, 1)), np.array([[99], [98]], dtype), (200, 200))
    assert np.argwhere(block.to_dense()).tolist() == [
        [198, 196],
        [198, 197],
        [199, 196],
        [199, 197],
    ]


def test_unsorted_indices_are_accepted():
    assert Coo([5, 6], [3, 0], [4]).to_dense().tolist() == [6, 0, 0, 5]
    assert Coo([5, 6], [3, 0], [4]).sorted().values.tolist() == [6, 5]
    assert Csr([5, 6], [1, 0], [0, 2], (1, 2)).to_csr().values.tolist() == [6, 5]


def test_onnxruntimes_forms_for_nothing_stored():
    for each in (Coo([], [], (2, 2)), Csr([], [], [], (2, 2)), BlockSparse([], [], (2, 2))):
        assert each.to_dense().tolist() == each.to_csr().to_dense().tolist() == [[0, 0], [0, 0]]


def test_blocks_are_counted_over_every_axis_from_the_third():
    block = BlockSparse(np.arange(1, 5).reshape(1, 1, 2, 2), [[0, 0, 1, 1], [1, 0, 1, 0]], (2, 2))
    assert block.to_dense().tolist() == [[2, 1], [4, 3]]


BAD = [
    (lambda: Coo([1, 2], [0, 5], [5]), "entry 1: the index 5 is out of range"),
    (lambda: Coo([1], np.int8([-1]), [300]), "entry 0: the index -1 is negative"),
    (lambda: Coo([1], np.uint64([2**63]), [5]), "entry 0: .* out of range"),
    (lambda: Coo([1], [[0, 3]], [9, 3]), "entry 0: the axis 1 coordinate 3 is out of range"),
    (lambda: Coo([1, 2, 3], [4, 0, 4], [5]), "entries 0 and 2 are duplicates.* 4"),
    (lambda: Coo([1, 2], [[1, 2], [1, 2]], [3, 3]), r"entries 0 and 1 .*\[1, 2\]"),
    (lambda: Coo([1, 2], [0], [5]), r"2 values need indices of shape \[2\]"),
    (lambda: Coo([1], [[0, 0, 0]], [5, 5]), r"\[1, 2\], but found \[1, 3\]"),
    (lambda: Coo([[1]], [0], [5]), "values must be"),
    (lambda: Coo([1], [0.5], [5]), "must be integers"),
    (lambda: Csr([1], [2], [0, 1], (1, 2)), "entry 0: the column 2 is out of range"),
    (lambda: Csr([1, 2], [1, 1], [0, 2], (1, 2)), "entries 0 and 1 are duplicates"),
    (lambda: Csr([1], [0], [0, 2], (1, 2)), "indptr entry 1 is 2, but must be 1"),
    (lambda: Csr([1], [0], [0, 2, 1], (2, 2)), "indptr entry 2 is 1, less than"),
    (lambda: Csr([1], [0], [0, 1], (2, 2)), r"need indptr of shape \[3\]"),
    (lambda: Csr([1], [0, 1], [0, 1], (1, 2)), "both be"),
    (lambda: Csr.from_dense(np.ones(3)), "2-D"),
    (lambda: BlockSparse(np.ones((2, 2, 1)), [[0], [2]], (4, 4)), "block 0: the block column 2"),
    (lambda: BlockSparse(np.ones((1, 1, 2)), [[0, 0], [1, 1]], (4, 4)), "blocks 0 and 1 are dup"),
    (lambda: BlockSparse(np.ones((2, 2, 2)), [[0], [0]], (4, 4)), "2 blocks need indices"),
    (lambda: BlockSparse.from_dense(MATRIX, (3, 2)), "do not tile"),
]


@pytest.mark.parametrize(("make", "message"), BAD, ids=[message for _, message in BAD])
def test_errors_name_the_entry(make, message):
    with pytest.raises(endian.MalformedError, match=message):
        make()


def test_densifying_past_the_limit_is_refused():
    huge = Coo([1.5], [2**39], (2**39, 2))
    for attempt in (huge.to_dense, huge.to_csr, lambda: huge.to_block((2**39, 1))):
        with pytest.raises(endian.LimitError, match="max_dense_bytes"):
            attempt()
    small = Coo(np.float32([1.5]), [0], [4])
    assert small.to_dense(limits=Limits(max_dense_bytes=16)).tolist() == [1.5, 0, 0, 0]
    with pytest.raises(endian.LimitError):
        small.to_dense(limits=Limits(max_dense_bytes=15))


def test_millions_of_values():
    dense = np.arange(3_200_001, dtype=np.uint32)
    dense[::3] = 0
    assert same_values(Coo.from_dense(dense).to_dense(), dense)


def test_the_callers_arrays_are_left_alone():
    values, indices = np.array([5, 6]), np.array([3, 0])
    coo = Coo(values, indices, (2, 2))
    coo.to_csr()
    assert values.flags.writeable and indices.flags.writeable and not coo.values.flags.writeable
    assert (values.tolist(), indices.tolist()) == ([5, 6], [3, 0])


def test_scipy():
    scipy = pytest.importorskip("scipy.sparse")
    for ours, layout in (
        (Coo.from_dense(MATRIX), "coo"),
        (Csr.from_dense(MATRIX), "csr"),
        (BlockSparse.from_dense(MATRIX, (2, 2)), "bsr"),
    ):
        theirs = ours.to_scipy()
        assert theirs.format == layout and same_values(theirs.toarray(), MATRIX)
        assert same_values(type(ours).from_scipy(scipy.csc_matrix(MATRIX)).to_dense(), MATRIX)
    repeated = scipy.coo_matrix(([1, 2], ([0, 0], [1, 1])), shape=(1, 2))
    assert Coo.from_scipy(repeated).to_dense().tolist() == [[0, 3]] and repeated.nnz == 2
    with pytest.raises(endian.UnsupportedError, match="BFLOAT16"):
        Coo.from_dense(MATRIX.astype(ml_dtypes.bfloat16)).to_scipy()


@given(st.lists(st.integers(0, 7), max_size=4), st.integers(0, 999))
def test_coordinates_agree_with_numpy(shape, seed):
    dense = np.asarray(np.random.default_rng(seed).integers(0, 3, shape))
    coo = Coo.from_dense(dense, linear=False)
    assert coo.indices.tolist() == np.argwhere(dense).tolist()
    assert same_values(Coo(coo.values[::-1], coo.indices[::-1], shape).to_dense(), dense)


def test_strings_in_a_list_keep_their_trailing_nuls():
    assert Coo.from_dense(["a\0", "\0", ""]).values.tolist() == ["a\0", "\0"]


@pytest.mark.parametrize(("values", "indices"), [([[1], [1, 2]], [0, 1]), ([1, 2], [[0], [1, 2]])])
def test_ragged_lists_are_refused(values, indices):
    with pytest.raises(endian.MalformedError, match="do not form an array"):
        Coo(values, indices, 3)

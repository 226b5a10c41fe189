import io

import numpy as np
import pytest

from depthstore.models.evaluation.storage import from_rows, pack, to_rows, unpack

ARRAYS = {"edges": np.array([[0.1, np.inf]]), "counts": np.arange(6).reshape(2, 3)}


def test_arrays_come_back_as_they_were():
    for restored in (unpack(pack(ARRAYS)), from_rows(to_rows("tree", ARRAYS), "tree")):
        assert list(restored) == list(ARRAYS)
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(restored[name], array, strict=True)


def test_a_pickle_is_not_loaded():
    file = io.BytesIO()
    np.savez(file, model=np.array([{"a": 1}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        unpack(file.getvalue())

"""The polynomials that stand in for the C library's functions in float32."""

import math

import numpy as np
import pytest

import minnn
from minnn.backends import backend_for
from minnn.backends.runtime.trace import erf

#: Every 4,099th float32, so all sizes of both signs, and then the ends and the joints.
SAMPLES = np.concatenate(
    [
        np.arange(0, 2**32, 4099, dtype=np.uint32).view(np.float32),
        np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 0.3, 0.5, 88.72, 88.73, -103.9, -104]),
    ]
)
EXACT = {each: each for each in (np.exp, np.expm1, np.log, np.log1p, np.tanh)}
EXACT[erf] = np.vectorize(math.erf)


@pytest.mark.parametrize(
    ("function", "most"),
    [(np.exp, 2), (np.expm1, 3), (np.log, 3), (np.log1p, 4), (np.tanh, 5), (erf, 10)],
)
def test_the_error_is_a_few_units_in_the_last_place(function, most):
    backend = backend_for("jit")
    got = backend.to_host(backend.map(function, minnn.Tensor(SAMPLES, device="jit")._array))
    with np.errstate(all="ignore"):
        exact = EXACT[function](SAMPLES.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    errors = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]) / 2) / 2
    assert errors.max() <= most

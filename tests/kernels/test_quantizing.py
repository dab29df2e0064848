import numpy as np
import pytest

from streamvec import kernels


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("parts", [(0, 32, 64), (0, 16, 37)])
def test_rounding_agrees_with_numpy(bits, parts):
    random, coded = np.random.default_rng(0), parts[-1]
    rows = (random.standard_normal((50, coded + 2)) * 10.0 ** random.integers(-6, 6, (50, 1))).astype(np.float32)
    rows[random.random(rows.shape) < 0.3], rows[0], rows[1, : parts[1]] = 0, 0, 0
    records, found = np.zeros((50, 4 * (4 + -(-coded * bits // 32))), np.uint8), np.empty_like(rows)
    kernels.quantizing.quantize(rows, np.array(parts), bits, records)
    kernels.quantizing.dequantize(records, np.array(parts), bits, found)

    expected = rows.copy()  # the two counts after the parts stay as they are
    for part in np.split(expected, parts[1:], axis=1)[:-1]:
        scale = np.maximum(abs(part).max(axis=1, keepdims=True) / (2 ** (bits - 1) - 1), 1e-30)
        part[:] = np.rint(part / scale) * scale
    np.testing.assert_allclose(found, expected, rtol=1e-6)

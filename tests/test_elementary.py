import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from echokern._devices.cpu import coefficients
from echokern._devices.cpu.compiler import traced

EXACT = {"erf": special.erf, "tanh": np.tanh, "sin": np.sin, "cos": np.cos, "asin": np.arcsin, "exp": np.exp}
LIMITS = {"erf": 8, "tanh": 25, "sin": 300, "cos": 300, "asin": 1, "exp": 80}


def apply_function(xp, name, x, out):
    for at in xp.spans(x.shape[0]):
        out[at] = getattr(xp, name)(x[at])


def evaluate(name, x):
    out = np.empty_like(x)
    traced(apply_function, x.dtype, name)(x, out)
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT)
def test_error_is_a_few_units_in_the_last_place(name, dtype, rng):
    x = np.concatenate([rng.uniform(-1, 1, 100_001), np.geomspace(1e-30, 1, 1000), [0, -1]])
    x = (LIMITS[name] * x).astype(dtype)
    exact = EXACT[name](x.astype(float))
    size = 1 if name == "cos" else abs(exact)
    assert (abs(evaluate(name, x) - exact) <= 6 * np.finfo(dtype).eps * size).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes(dtype):
    huge = np.array([1e30, -1e30], dtype)
    for name in EXACT:
        assert np.isnan(evaluate(name, np.array([np.nan], dtype))).all()
    for name in ("erf", "tanh"):
        np.testing.assert_allclose(evaluate(name, huge * np.inf), [1, -1], rtol=2 * np.finfo(dtype).eps)
    np.testing.assert_allclose(evaluate("sin", huge) ** 2 + evaluate("cos", huge) ** 2, 1, rtol=1e-6)
    assert evaluate("exp", huge[1:]) == 0


def test_the_script_regenerates_the_coefficients():
    script = Path(__file__).parents[1] / "scripts" / "fit_coefficients.py"
    assert subprocess.check_output([sys.executable, script], text=True) == Path(coefficients.__file__).read_text()

"""Check that the weights of a loaded feature map fit together, and find the sizes that its owner must match."""

from typing import Any, NamedTuple

from .._devices import specs
from .._devices.activations import ACTIVATIONS
from .._devices.cpu.oscillators import MODES
from .._features.transformer import SeriesTransformer
from .._maths.kernel import memory_of
from .._maths.weights import transform_size
from .._support import settings
from .expectations import expect, expect_floats, expect_indices, expect_lengths


class Sizes(NamedTuple):
    n_features: int
    state_size: int


def checked_sizes(features: SeriesTransformer) -> Sizes:
    expect(isinstance(features.spec_, features._spec_type), "the feature map")
    return _network_sizes(features.spec_, settings.whole("n_features_in_", features.n_features_in_))


def _network_sizes(spec: Any, width: int) -> Sizes:
    if isinstance(spec, specs.CompositeSpec):
        return _composite_sizes(spec, width)
    if isinstance(spec, specs.ReservoirSpec):
        return _reservoir_sizes(spec, width)
    if isinstance(spec, specs.KernelSpec):
        return _kernel_sizes(spec, width)
    if isinstance(spec, specs.OscillatorSpec):
        return _oscillator_sizes(spec, width)
    return _delay_sizes(spec, width)


def _oscillator_sizes(spec: specs.OscillatorSpec, width: int) -> Sizes:
    size = settings.whole("n_filters", len(spec.direct))
    shapes = [(MODES, 2, size), (MODES, 2, size), (size,), (width, size)]
    for array, shape in zip(vars(spec).values(), shapes, strict=True):
        expect_floats(array, shape, "a weight")
    expect(((spec.poles**2).sum(axis=1) < 1).all() and spec.poles.any(), "a pole")
    return Sizes(size, (1 + 2 * MODES) * size)


def _composite_sizes(spec: specs.CompositeSpec, width: int) -> Sizes:
    expect(spec.parts, "a part")
    sizes = []
    for part in spec.parts:
        expect(not isinstance(part, specs.KernelSpec), "a part")
        sizes.append(_network_sizes(part, width))
        if spec.layered:
            width = sizes[-1].n_features
    return Sizes(sum(each.n_features for each in sizes), sum(each.state_size for each in sizes))


def _reservoir_sizes(spec: specs.ReservoirSpec, width: int) -> Sizes:
    n_units = settings.whole("n_units", spec.n_units)
    n_sums = len(spec.bias)
    expect(n_sums * len(ACTIVATIONS[str(spec.activation)].parts) == n_units and spec.n_inputs == width, "n_units")
    settings.number("leak", spec.leak, positive=True, most=1)
    expect_floats(spec.bias, (n_sums,), "the bias")
    weights = spec.weights
    if isinstance(weights, specs.HadamardWeights):
        settings.number("radius", weights.radius)
        expect(weights.signs.shape == (3, transform_size(n_units, width)), "a sign")
        expect((abs(weights.signs) == 1).all(), "a sign")
        expect_floats(weights.input_gains, (width,), "a weight")
    elif isinstance(weights, specs.DenseWeights):
        settings.number("radius", weights.radius)
        expect_floats(weights.matrix, (n_sums, n_units), "a weight")
        expect_floats(weights.input_matrix, (n_sums, width), "a weight")
    else:
        expect_indices(weights.sources, 2, n_units, "a link")
        expect(len(weights.sources) == n_sums, "a link")
        expect_floats(weights.values, weights.sources.shape, "a weight")
        expect_floats(weights.input_matrix, (n_sums, width), "a weight")
    return Sizes(n_units, n_units)


def _kernel_sizes(spec: specs.KernelSpec, width: int) -> Sizes:
    recursion = spec.recursion
    settings.number("radius", recursion.radius)
    settings.number("input_scale", recursion.input_scale)
    settings.number("bias_scale", recursion.bias_scale)
    leak = settings.number("leak", recursion.leak, positive=True, most=1)
    expect(recursion.activation in ACTIVATIONS and recursion.window == memory_of(leak), "the recursion")
    n_units = len(spec.units)
    expect_floats(spec.units, (n_units, width), "a unit")
    expect_lengths(spec.lengths, n_units)
    expect_indices(spec.landmarks, 1, n_units, "a landmark")
    n_landmarks = len(spec.landmarks)
    return Sizes(n_landmarks, n_landmarks + n_units + 2 + recursion.window * (3 + width))


def _delay_sizes(spec: specs.DelaySpec, width: int) -> Sizes:
    window = settings.whole("span", spec.span) * settings.whole("n_inputs", spec.n_inputs)
    expect_indices(spec.factors, 2, window + 1, "a factor")
    expect(spec.n_inputs == width and spec.factors[:, 0].max() == window - 1, "the delay line")
    return Sizes(len(spec.factors), len(spec.factors) + window)

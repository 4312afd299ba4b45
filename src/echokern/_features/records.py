"""The records of a model file that the feature maps are saved as."""

from .._devices import specs
from .._persistence.mapping import register
from .composite import Deep, Parallel
from .delays import Delays
from .oscillators import Oscillators
from .recurrent import RecurrentKernel, Reservoir
from .transformer import Scratch

_FEATURE_MAP = {"network": "spec_", "n_inputs": "n_features_in_"}
register("reservoir", Reservoir, _FEATURE_MAP, transient={"_maps": Scratch})
register("recurrent_kernel", RecurrentKernel, _FEATURE_MAP, transient={"_maps": Scratch})
register("delays", Delays, _FEATURE_MAP, transient={"_maps": Scratch})
register("oscillators", Oscillators, _FEATURE_MAP, transient={"_maps": Scratch})
register("parallel", Parallel, _FEATURE_MAP, transient={"_maps": Scratch})
register("deep", Deep, _FEATURE_MAP, transient={"_maps": Scratch})

register("reservoir_network", specs.ReservoirSpec, {"leak_rate": "leak", "is_stable": "stable"})
register("hadamard_weights", specs.HadamardWeights, {"spectral_radius": "radius"})
register("dense_weights", specs.DenseWeights, {"spectral_radius": "radius"})
register("sparse_weights", specs.SparseWeights)
register("kernel_network", specs.KernelSpec, {"rows": "units", "is_exact": "exact"})
register("kernel_recursion", specs.Recursion, {"spectral_radius": "radius", "leak_rate": "leak", "is_stable": "stable"})
register("delay_network", specs.DelaySpec)
register("oscillator_network", specs.OscillatorSpec)
register("composite_network", specs.CompositeSpec, {"is_layered": "layered"})

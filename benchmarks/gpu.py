"""Time the paper's Table 2 on a GPU, beside plain PyTorch loops: `python -m benchmarks.gpu`.

Everything is float32, and data and results stay on the card. The plain loops follow the paper's
equations. Their Hadamard transform is written twice, as butterflies and as two matrix products,
and each ratio is against the faster.
"""

import argparse
from functools import partial

import numpy as np
import torch
from scipy.linalg import hadamard

import echokern as ek

from .timing import best_time, seconds, table

SIZES = (1948, 3996, 8092, 16284, 32668)
ROWS, STARTS, HORIZON = 10_000, 2000, 600
SCALES = {"spectral_radius": 0.9, "input_scale": 0.4, "bias_scale": 0.4}


def by_butterflies(size, place):
    def transform(x):
        for level in range(size.bit_length() - 1):
            low, high = x.reshape(-1, 2, 1 << level).unbind(1)
            x = torch.stack([low + high, low - high], 1)
        return x.reshape(-1, size)

    return transform


def by_products(size, place):
    side = 1 << size.bit_length() // 2
    left, right = (torch.tensor(hadamard(n), dtype=torch.float32, device=place) for n in (size // side, side))
    return lambda x: (left @ x.reshape(-1, size // side, side) @ right).reshape(-1, size)


class PlainReservoir:
    def __init__(self, n_units, data, make_transform):
        self.size, self.data = n_units + data.shape[1], data
        self.transform = make_transform(self.size, data.device)
        self.signs = torch.randn(3, self.size, device=data.device).sign()
        self.bias = SCALES["bias_scale"] * torch.randn(n_units, device=data.device)
        self.readout = 1e-3 * torch.randn(self.size, data.shape[1], device=data.device)

    def step(self, x, u):
        v = torch.cat([SCALES["spectral_radius"] * x, SCALES["input_scale"] * u], 1)
        for signs in self.signs:
            v = self.transform(signs * v)
        return torch.erf(v[:, : len(self.bias)] / self.size + self.bias) / len(self.bias) ** 0.5

    def forward(self):
        states = self.data.new_zeros(len(self.data) + 1, len(self.bias))
        for t in range(len(self.data)):
            states[t + 1] = self.step(states[t : t + 1], self.data[t : t + 1])
        return states

    def predict(self):
        x, u, out = self.data.new_zeros(STARTS, len(self.bias)), self.data[:STARTS], []
        for _ in range(HORIZON):
            x = self.step(x, u)
            u = torch.cat([x, u], 1) @ self.readout
            out.append(u)
        return torch.stack(out, 1)


def plain_gram(data, tau=50):
    """Algorithm 1 for the erf kernel."""
    radius, scale, bias = (value**2 for value in SCALES.values())
    n = len(data) - tau + 1
    gram = data.new_zeros(n, n)
    for t in range(tau):
        products = radius * gram + scale * data[t : t + n] @ data[t : t + n].T + bias
        norms = torch.rsqrt(0.5 + products.diagonal())
        gram = 2 / torch.pi * torch.asin(products * norms * norms[:, None])
    return gram


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES, choices=SIZES)
    options = parser.parse_args()
    place = torch.device(options.device.removeprefix("torch:"))
    data = torch.tensor(ek.datasets.kuramoto_sivashinsky(ROWS).astype(np.float32) / 10, device=place)

    def timed(work, repeats=3):
        def waiting():
            work()
            torch.get_device_module(place).synchronize()

        return best_time(waiting, repeats, budget=0.5)

    def row(title, ours, plain, target):
        return [title, seconds(ours), " / ".join(map(seconds, plain)), f"{min(plain) / ours:.1f}", target]

    kernel = ek.RecurrentKernel(device=options.device, **SCALES)
    torch.testing.assert_close(kernel.gram(data[:500])[49:, 49:], plain_gram(data[:500]))
    rows = [row("Kernel Gram matrix", timed(lambda: kernel.gram(data)), [timed(lambda: plain_gram(data))], 10)]
    for n_units in options.sizes:
        reservoir = ek.Reservoir(n_units, device=options.device, **SCALES).fit(data)
        model = ek.Forecaster(reservoir, alpha=1e-2, standardize=False, input_weight=0.174, dtype="float32")
        plain = [PlainReservoir(n_units, data, transform) for transform in (by_butterflies, by_products)]
        for each in plain:
            each.step(data.new_zeros(1, n_units), data[:1])  # loads the kernels
        forward, fit = timed(partial(reservoir.transform, data)), timed(partial(model.fit, data))
        # Like the plain loop's, these forecasts start from one row.
        predict = timed(partial(model.forecast, HORIZON, history=data[:STARTS, None]))
        rows += [
            row(f"Forward, {n_units:,} units", forward, [timed(each.forward, 1) for each in plain], 20),
            [f"Whole fit, {n_units:,} units", seconds(fit), "", "", ""],
            row(f"Forecasts, {n_units:,} units", predict, [timed(each.predict, 1) for each in plain], 2),
        ]
    print(torch.cuda.get_device_name(place) if place.type == "cuda" else "CPU", "with PyTorch", torch.__version__)
    print(table(["Work", "echokern", "Plain PyTorch", "Times faster", "Target"], rows))


if __name__ == "__main__":
    main()

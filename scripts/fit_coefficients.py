"""Regenerate the coefficients of the vectorised elementary functions.

    python scripts/fit_coefficients.py > src/echokern/_devices/cpu/coefficients.py

Each function is fitted as P(t) / Q(t) in high precision, close to minimax in relative error:
least squares on Chebyshev nodes, linearised by the previous denominator (Sanathanan and Koerner)
and reweighted by the previous error (Lawson).
"""

import mpmath as mp

mp.mp.dps = 120  # lu_solve forms the normal equations, which halves the digits
NODES = 120
ROUNDS = 12


def odd(function):
    """An odd function is x times a function of t = x**2."""
    return lambda t: function(mp.sqrt(t)) / mp.sqrt(t)


# name, bits: the function, its interval in t, and the degrees of P and Q.
# erf and tanh round to 1 at the end of their intervals.
FITS = {
    ("erf", 32): (odd(mp.erf), 0, 4**2, 5, 5),
    ("erf", 64): (odd(mp.erf), 0, 6**2, 12, 12),
    ("tanh", 32): (odd(mp.tanh), 0, 9**2, 4, 4),
    ("tanh", 64): (odd(mp.tanh), 0, 19**2, 9, 9),
    ("sin", 32): (odd(mp.sin), 0, (mp.pi / 2) ** 2, 4, 0),
    ("sin", 64): (odd(mp.sin), 0, (mp.pi / 2) ** 2, 8, 0),
    ("asin", 32): (odd(mp.asin), 0, 0.25, 5, 0),
    ("asin", 64): (odd(mp.asin), 0, 0.25, 12, 0),
    ("exp", 32): (mp.exp, -0.35, 0.35, 6, 0),
    ("exp", 64): (mp.exp, -0.35, 0.35, 11, 0),
}


def fit(function, low, high, top, bottom):
    """Return P and Q, highest power first, and the largest relative error on the nodes."""
    nodes = [low + (high - low) * (1 - mp.cospi((i + 0.5) / NODES)) / 2 for i in range(NODES)]
    values = [function(t) for t in nodes]
    weights, q = [mp.mpf(1)] * NODES, [mp.mpf(1)]
    for done in range(ROUNDS):
        rows, right = [], []
        for t, value, weight in zip(nodes, values, weights, strict=True):
            scale = mp.sqrt(weight) / (value * mp.polyval(q, t))
            row = [t**k for k in range(top, -1, -1)] + [-value * t**k for k in range(bottom, 0, -1)]
            rows.append([scale * entry for entry in row])
            right.append(scale * value)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(right)))
        p, q = solution[: top + 1], [*solution[top + 1 :], mp.mpf(1)]
        errors = [abs(mp.polyval(p, t) / mp.polyval(q, t) / value - 1) for t, value in zip(nodes, values, strict=True)]
        if done >= 4:
            weights = [weight * error / max(errors) for weight, error in zip(weights, errors, strict=True)]
    return p, q, max(errors)


def main():
    print('"""Written by scripts/fit_coefficients.py. Do not edit."""\n')
    print("# (function, bits): numerator and denominator, highest power first.")
    print("RATIONALS: dict[tuple[str, int], tuple[list[float], list[float]]] = {")
    for (name, bits), problem in FITS.items():
        p, q, error = fit(*problem)
        print(f'    ("{name}", {bits}): (  # relative error {float(error):.0e}')
        for polynomial in (p, q):
            print("        [", *(f"            {float(c)!r}," for c in polynomial), "        ],", sep="\n")
        print("    ),")
    print("}")


if __name__ == "__main__":
    main()

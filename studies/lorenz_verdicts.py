"""Verdicts on the Lorenz study's three hypotheses, from intervals over the seeds."""

from itertools import permutations

import numpy as np
from scipy import stats

from .lorenz_models import SPECIFIED

VALID, RMSE = "valid_prediction_time", "one_step_rmse"


def ratio(runs, metric, n_train, top, bottom, level=0.95):
    """The geometric mean of a ratio over the seeds where both models ran, with Student's interval."""
    by_seed = runs[runs.n_train == n_train].pivot(index="seed", columns="model", values=metric).astype(float)
    logs = np.log(by_seed[top] / by_seed[bottom]).dropna()
    half = stats.t.ppf((1 + level) / 2, len(logs) - 1) * logs.sem() if len(logs) > 1 else np.nan
    middle, low, high = np.exp(logs.mean() + np.array([0, -half, half]))
    what = f"{top} / {bottom} {'valid time' if metric == VALID else 'RMSE'} at {n_train:,} rows"
    return {"of": what, "ratio": middle, "interval": [low, high], "level": level, "seeds": len(logs)}


def within(estimate, least=0.0, most=np.inf):
    """True if the whole interval is in range, False if none of it is, and otherwise None."""
    low, high = estimate["interval"]
    return True if least <= low and high <= most else False if high < least or low > most else None


def _all_of(tests):
    return False if False in tests else None if None in tests else True


def _ruling(holds, evidence):
    verdict = {True: "supported", False: "refuted", None: "inconclusive"}[holds]
    return {"verdict": verdict, "holds": holds, "evidence": evidence}


def hypotheses(runs):
    sizes = sorted(runs.n_train.unique().tolist())
    scarce = [ratio(runs, VALID, n, "esn", "mlp") for n in sizes if n <= 500]
    small, large = ratio(runs, VALID, sizes[0], "gp", "esn"), ratio(runs, VALID, sizes[-1], "esn", "gp")

    # H3 needs only one reversal among many pairs, so each interval is widened by Bonferroni's rule.
    pairs = [(n, *pair) for n in sizes for pair in permutations(SPECIFIED, 2)]
    level = 1 - 0.05 / (len(pairs) / 2)
    estimates = [[ratio(runs, metric, *pair, level) for metric in (RMSE, VALID)] for pair in pairs]
    estimates.sort(key=lambda both: np.nan_to_num(np.max([each["interval"][1] for each in both]), nan=np.inf))
    reversals = [_all_of([within(each, most=1) for each in both]) for both in estimates]
    found = True if True in reversals else None if None in reversals else False
    return {
        "H1": _ruling(_all_of([within(each, 1.2) for each in scarce]), scarce),
        "H2": _ruling(_all_of([within(small, 0.8, 1.2), within(large, 2)]), [small, large]),
        "H3": _ruling(found, estimates[0]) | {"reversals": reversals.count(True), "pairs": len(pairs) // 2},
    }

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from streamvec import kernels
from streamvec.kernels import LANES, cbow
from streamvec.kernels.prediction import Parameters
from streamvec.kernels.sampling import subsample


def reference(p, stream, negatives):
    """The equations in float64, with the kernel's order of updates."""
    accumulators, contexts = np.hsplit(p.rows, 2)
    rate, context_rate, bias, scale = p.constants.T
    steps, loss = len(negatives), 0.0

    def w(word):
        return accumulators[word] - np.clip(accumulators[word], p.low * scale[word], p.high * scale[word])

    def context(i):
        i, before, after = int(i), int(stream.before[i]), int(stream.after[i])
        return np.concatenate([stream.words[i - before : i], stream.words[i + 1 : i + 1 + after]])

    for first in range(0, steps, cbow.SPAN):
        together = {step: range(step, len(stream.words), steps) for step in range(first, min(first + cbow.SPAN, steps))}
        h = {i: contexts[context(i)].mean(axis=0) for positions in together.values() for i in positions}
        errors = dict.fromkeys(h, 0.0)
        for step, positions in together.items():
            pairs = [(i, stream.words[i], 1) for i in positions]
            pairs += [(i, word, 0) for i in positions for word in negatives[step] if word != stream.words[i]]
            before = {word: w(word) for _, word, _ in pairs}
            for i, word, label in pairs:
                logit = before[word] @ h[i] + bias[word]
                g = label - 1 / (1 + np.exp(-logit))
                loss += np.logaddexp(0, -logit if label else logit)
                errors[i] = errors[i] + g * (w(word) if label else before[word])
                accumulators[word] += p.step * rate[word] * g * h[i]
        for i, error in errors.items():
            np.add.at(contexts, context(i), p.context_step * context_rate[context(i), None] * error / len(context(i)))
    return loss


@pytest.mark.parametrize(
    ("dim", "tokens", "window", "k", "low", "high"),
    [
        (300, 700, 10, 10, -np.inf, 0.1),
        (20, 900, 40, 3, -0.1, 0.1),
        (64, 333, 1, 17, 0.0, 0.0),
        (1, 5, 5, 1, -np.inf, 0.0),
    ],
)
def test_agrees_with_numpy(dim, tokens, window, k, low, high):
    random, words, width = np.random.default_rng(dim), 50, kernels.padded(dim)
    ids = np.where(random.random(tokens) < 0.04, 2**32 - 1, random.integers(words, size=tokens)).astype(np.uint32)
    stream = subsample(ids[None], np.array([1]), np.ones(1, np.float32), words, window, 2**32 - 1)
    negatives = random.integers(words, size=(-(-len(stream.words) // LANES), k), dtype=np.uint32)
    rows = np.zeros((words, 2, width), np.float32)
    rows[..., :dim] = random.normal(0, 0.4, (words, 2, dim))
    rows = rows.reshape(words, -1)
    constants = random.uniform([0.5, 0.5, -3, 0.5], [2, 2, 0, 2], (words, 4)).astype(np.float32)
    initial, expected = rows.copy(), rows.astype(np.float64)

    expected_loss = reference(Parameters(expected, constants, low, high, 0.03, 0.05), stream, negatives)
    loss = cbow.train(Parameters(rows, constants, low, high, 0.03, 0.05), stream, negatives)

    assert all(np.abs(change).max() > 2e-3 for change in np.hsplit(expected - initial, 2))
    np.testing.assert_allclose(rows, expected, atol=5e-5)
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    assert not rows.reshape(words, 2, width)[..., dim:].any()


def test_no_positions():
    stream = kernels.sampling.Stream(*np.empty((3, 0), np.uint32))
    parameters = Parameters(np.ones((2, 32), np.float32), np.ones((2, 4), np.float32), 0.0, 0.0, 1.0, 1.0)
    assert cbow.train(parameters, stream, np.empty((0, 5), np.uint32)) == 0
    assert (parameters.rows == 1).all()


@pytest.mark.parametrize(
    "target",
    [
        {"NUMBA_CPU_NAME": "generic"},
        # The widest registers, split by LLVM for any x86 CPU: a later feature overrides an earlier one.
        pytest.param(
            {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+avx512f,-avx512f,-avx2,-avx,-fma,-f16c"},
            marks=pytest.mark.skipif(platform.machine() != "x86_64", reason="an x86 target"),
        ),
    ],
    ids=["generic", "sixteen-wide"],
)
def test_agrees_with_numpy_on_other_targets(target):
    test = f"{__file__}::test_agrees_with_numpy"
    result = subprocess.run([sys.executable, "-m", "pytest", test], env=os.environ | target, capture_output=True)
    assert b"4 passed" in result.stdout, result.stdout.decode()

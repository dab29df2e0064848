"""Each training kernel against its equations in plain NumPy and float64, with the kernel's order of updates."""

import os
import platform
import subprocess
import sys
from itertools import starmap

import msgspec
import numpy as np
import pytest

from streamvec import SPVEC, kernels
from streamvec.corpus.vocabulary import FrequencySpectrum
from streamvec.kernels import LANES, cbow, codes, rda, skipgram
from streamvec.kernels.prediction import Parameters
from streamvec.kernels.sampling import Stream, subsample
from streamvec.models.frequencies import Frequencies
from streamvec.models.rule import Noise, RoundContext, Slice, Workspace
from streamvec.models.sgd import HOLD, RunSize
from streamvec.models.spvec import SPVECRule

WORDS = 50
CASES = pytest.mark.parametrize(
    ("dim", "tokens", "window", "k", "low", "high"),
    [
        (300, 700, 10, 10, -np.inf, 0.1),
        (20, 900, 40, 3, -0.1, 0.1),
        (64, 333, 1, 17, 0.0, 0.0),
        (2, 5, 5, 1, -0.01, 0.01),
    ],
)


def context(stream, i):
    before, after = int(stream.before[i]), int(stream.after[i])
    return np.concatenate([stream.words[i - before : i], stream.words[i + 1 : i + 1 + after]])


def gradient_and_loss(logit, label):
    return label - 1 / (1 + np.exp(-logit)), np.logaddexp(0, -logit if label else logit)


def shared_negatives(p, examples, negatives, span, z=None):
    """An example is a target word and the context words whose mean predicts it. A normaliser goes by the first."""
    accumulators, contexts = np.hsplit(p.rows, 2)
    (rate, context_rate, bias), steps, total = p.constants.T, len(negatives), 0.0

    def w(word):
        return accumulators[word] - np.clip(accumulators[word], p.low, p.high)

    for first in range(0, steps, span):
        together = {step: range(step, len(examples), steps) for step in range(first, min(first + span, steps))}
        h = {i: contexts[examples[i][1]].mean(axis=0) for lanes in together.values() for i in lanes}
        errors = dict.fromkeys(h, 0.0)
        for step, lanes in together.items():
            updates = [([i], examples[i][0], 1) for i in lanes]
            updates += [([i for i in lanes if word != examples[i][0]], word, 0) for word in negatives[step]]
            scored = {word: w(word) for _, word, _ in updates}
            offsets = {i: z.normalizers[examples[i][1][0]] if z else 0 for i in lanes}
            for group, word, label in updates:
                current = w(word)
                for i in group:
                    logit = p.gain * scored[word] @ h[i] + bias[word] + offsets[i] + (z.shifts[step, word] if z else 0)
                    g, loss = gradient_and_loss(logit, label)
                    if z:
                        z.normalizers[examples[i][1]] += z.step * context_rate[examples[i][1]] * g
                    errors[i], total = errors[i] + g * current, total + loss
                    accumulators[word] += p.step * rate[word] * g * h[i]
        for i, error in errors.items():
            words = examples[i][1]
            np.add.at(contexts, words, p.context_step * context_rate[words, None] * error / len(words))
    return total, len(examples)


def cbow_reference(p, stream, draw):
    examples = [(word, context(stream, i)) for i, word in enumerate(stream.words)]
    return shared_negatives(p, examples, draw(-(-len(examples) // LANES)), cbow.SPAN)


def skipgram_reference(p, stream, draw, z=None):
    examples = [(other, [word]) for i, word in enumerate(stream.words) for other in context(stream, i)]
    return shared_negatives(p, examples, draw(-(-len(examples) // LANES)), 1, z)


def rda_reference(p, stream, draw, t):
    (accumulators, contexts), total = np.hsplit(p.rows, 2), 0.0
    for i, negatives in enumerate(draw(len(stream.words))):
        h, error = contexts[context(stream, i)].mean(axis=0), 0
        for word, label in [(stream.words[i], 1), *((word, 0) for word in negatives)]:
            threshold, summed = p.l1 * t[word] * p.inverse_counts[word, 0], accumulators[word]
            w = p.step * np.sign(summed) * np.maximum((abs(summed) if p.signed else summed) - threshold, 0)
            g, loss = gradient_and_loss(w @ h, label)
            error, total = error + g * w, total + loss
            accumulators[word] += g * h
            t[word] += 1
        np.add.at(contexts, context(stream, i), p.context_step * error / len(context(stream, i)))
    return total, len(stream.words)


def problem(dim, tokens, window, k):
    random = np.random.default_rng(dim)
    hold, line_ends = (HOLD, 0.005) if dim == 300 else (1 + dim % 7, 0.04)  # the first is as in training
    ids = np.where(random.random(tokens) < line_ends, 2**32 - 1, random.integers(WORDS, size=tokens)).astype(np.uint32)
    stream = subsample(ids[None], np.array([1]), np.ones(1, np.float32), WORDS, window, hold, 2**32 - 1)
    rows = np.zeros((WORDS, 2, kernels.padded(dim)), np.float32)
    rows[..., :dim] = random.normal(0, 0.4, (WORDS, 2, dim))
    constants = random.uniform([0.5, 0.5, -3], [2, 2, 0], (WORDS, 3)).astype(np.float32)

    def draw(steps):
        return np.random.default_rng(0).integers(WORDS, size=(steps, k), dtype=np.uint32)

    return rows.reshape(WORDS, -1), constants, stream, draw


def assert_same_change(initial, rows, expected):
    assert all(np.abs(change).max() > 2e-3 for change in np.hsplit(expected - initial, 2))
    np.testing.assert_allclose(rows, expected, atol=5e-5)
    assert not rows[initial == 0].any()  # the padding


def train_skipgram(p, stream, draw):
    return skipgram.train(p, skipgram.arrange(*skipgram.pairs(stream), draw))


@CASES
@pytest.mark.parametrize(("train", "reference"), [(cbow.train, cbow_reference), (train_skipgram, skipgram_reference)])
def test_agrees_with_numpy(train, reference, dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    low, high = (low, high) if train is cbow.train else (0, 0)
    varying = np.linspace(0.5, 1.5, kernels.padded(dim), dtype=np.float32)
    ours = Parameters(initial.copy(), initial.shape[1] // 2, constants, low * varying, high * varying, 0.7, 0.02, 0.03)
    plain = ours._replace(rows=initial.astype(np.float64))
    assert train(ours, stream, draw) == pytest.approx(reference(plain, stream, draw), rel=1e-4)
    assert_same_change(initial, ours.rows, plain.rows)


@CASES
def test_normalisers_and_shifts_agree_with_numpy(dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    ours = Parameters(
        initial.copy(),
        initial.shape[1] // 2,
        constants,
        *np.zeros((2, kernels.padded(dim)), np.float32),
        0.7,
        0.02,
        0.03,
    )
    plain, first = ours._replace(rows=initial.astype(np.float64)), np.linspace(-1, 1, WORDS)
    steps = skipgram.arrange(*skipgram.pairs(stream), draw)
    by_word = np.random.default_rng(0).standard_normal((len(steps.live), WORDS), np.float32)
    z = skipgram.NCETerms(first.astype(np.float32), 0.01, np.take_along_axis(by_word, steps.words, axis=1))
    found, expected = skipgram.train(ours, steps, z), skipgram.NCETerms(first.copy(), 0.01, by_word)
    assert found == pytest.approx(skipgram_reference(plain, stream, draw, expected), rel=1e-4)
    assert_same_change(initial, ours.rows, plain.rows)
    assert abs(expected.normalizers - first).max() > 2e-3
    np.testing.assert_allclose(z.normalizers, expected.normalizers, atol=5e-5)


@pytest.mark.parametrize("low", [-np.inf, -1])
def test_decoding_agrees_with_numpy(low):
    random, side = np.random.default_rng(0), slice(16, 48)
    atoms, pull, rows, dense = (random.standard_normal((count, 64), np.float32) for count in (70, 70, 9, 9))
    sums, high = random.standard_normal((9, 70), np.float32), random.random(70, np.float32)
    code = sums - np.clip(sums, low * high, high)
    expected_dense, expected_pull = dense.copy(), pull.copy()
    expected_dense[:, side] = code @ atoms[:, side]
    expected_pull[:, side] += code[:5].T @ rows[:5, side]
    codes.decode(codes.Dictionary(atoms, side.start, side.stop, low * high, high, False), sums, rows, 5, dense, pull)
    np.testing.assert_allclose(dense, expected_dense, atol=1e-4)
    np.testing.assert_allclose(pull, expected_pull, atol=1e-4)


def spvec_round_reference(rule, rows, atoms, thresholds, constants, stream, draw, done):
    """Decode, train, absorb, turn the atoms and set τ. The loss, and then the new rows, atoms and thresholds."""
    sides, sparsity, is_dense = (slice(0, 16), slice(16, 32)), rule.threshold.sparsity, done < rule.dense_start
    columns, dense, pull = [slice(0, 32)] if rule.shared_codes else sides, rows / rule.absorb, np.zeros_like(atoms)
    for code, tau in () if is_dense else zip(columns, thresholds, strict=True):
        sums = rows[:, code] @ atoms[:, code].T
        alpha = np.sign(sums) * np.maximum((abs(sums) if rule.threshold.signed else sums) - tau, 0)
        dense[:, code], second = alpha @ atoms[:, code], np.sort(abs(alpha))[:, -2:-1]
        pulls = np.sign(alpha) * np.maximum(abs(alpha) - second, 0) if rule.nearest_pulls else alpha
        pull[:, code] = pulls.T @ rows[:, code]
    step, gain = rule.sgd.lr * (1 - done), np.exp(-2 * rule.sgd.decay * done * (2 - done))
    loss = skipgram_reference(Parameters(moved := dense.copy(), 16, constants, 0, 0, gain, step, step), stream, draw)
    rows, atoms = rows + rule.absorb * (moved - dense), atoms.copy()
    if is_dense:
        return loss, rows, atoms, thresholds
    for side in sides:
        target = pull[:, side] / (np.linalg.norm(pull[:, side], axis=1, keepdims=True) + 1e-30) ** (
            1 - rule.length_power
        )
        target *= np.linalg.norm(atoms[:, side]) / np.linalg.norm(target)
        left, _, right = np.linalg.svd(atoms[:, side] + rule.atom_step * (1 - done) * target, full_matrices=False)
        atoms[:, side] = left @ right
    sums = (rows[:, code] @ atoms[:, code].T for code in columns)
    taus = [np.quantile(abs(each) if rule.threshold.signed else each, sparsity, method="inverted_cdf") for each in sums]
    return loss, rows, atoms, np.tile(taus, (rule.dim, 1)).T


@pytest.mark.parametrize(
    ("options", "constants"),
    [
        ({}, {}),
        ({"shared_codes": True}, {}),
        ({"signed": True}, {}),
        ({}, {"dense_start": 0.9}),
        ({}, {"nearest_pulls": False, "length_power": 0.5}),  # as in the runs of version 0.1
    ],
)
def test_a_whole_round_of_spvec_agrees_with_numpy(options, constants):
    rows, rates, stream, draw = problem(16, 300, 3, 4)
    size = RunSize(1, Frequencies(FrequencySpectrum(np.array([9]), np.array([WORDS])), 0), given_lr=0.02)
    rule = SPVECRule.of(SPVEC(dim=40, atom_dim=16, sparsity=0.75, dense_start=0, **options), size)
    rule, now = msgspec.structs.replace(rule, **constants), RoundContext(size.frequencies, 0.3, starmap)
    rule.initialize_state(state := rule.new_state(np.zeros, WORDS), np.random.default_rng(0))
    state.thresholds[:], first = 0.15, rows.astype(np.float64)
    before = first, state.atoms.astype(np.float64), state.thresholds.copy()
    loss, *expected = spvec_round_reference(rule, *before, rates, stream, draw, now.fraction_done)

    space = Workspace(rows, rates, rule.new_scratch(np.zeros, WORDS), state, Noise(*np.zeros((3, WORDS + 1))))
    rule.begin_round(space, now)
    assert rule.train(space, Slice(stream, draw, 0, now.fraction_done)) == pytest.approx(loss, rel=1e-4)
    rule.end_round(space, now)
    rule.adjust(state, rows, np.arange(WORDS), now)
    assert abs(rows - first).max() > 0.01
    for found, wanted in zip((rows, state.atoms, state.thresholds), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@CASES
def test_the_published_rule_agrees_with_numpy(dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    t, inverse_counts = np.full(WORDS, 2**26), constants[:, :1] / 2**26  # beyond what one float32 counts
    tallies = np.pad(constants[:, :1], [(0, 0), (0, kernels.ALIGNMENT - 1)])
    ours = rda.Parameters(
        np.hstack([initial, tallies]), initial.shape[1] // 2, initial.shape[1], inverse_counts, high, low > -1, 0.2, 0.1
    )
    plain = ours._replace(rows=initial.astype(np.float64))
    assert rda.train(ours, stream, draw) == pytest.approx(rda_reference(plain, stream, draw, t), rel=1e-4)
    rows, tallies = np.hsplit(ours.rows, [initial.shape[1]])
    assert_same_change(initial, rows, plain.rows)
    np.testing.assert_allclose(tallies.sum(axis=1, dtype=np.float64) / inverse_counts[:, 0], t, rtol=0, atol=0.01)


@pytest.mark.parametrize("train", [cbow.train, train_skipgram])
def test_no_positions(train):
    initial, constants, _, draw = problem(8, 10, 2, 2)
    parameters = Parameters(
        initial.copy(), initial.shape[1] // 2, constants, *np.zeros((2, 16), np.float32), 1.0, 1.0, 1.0
    )
    assert train(parameters, Stream(*np.empty((3, 0), np.uint32)), draw) == (0, 0)
    assert (parameters.rows == initial).all()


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
    command = [sys.executable, "-m", "pytest", __file__, "-k", "with_numpy and not other_targets"]
    result = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout  # it is not 0 either if no test was selected

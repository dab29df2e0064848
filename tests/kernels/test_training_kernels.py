"""Each training kernel against its equations in plain NumPy and float64, with the kernel's order of updates."""

import os
import platform
import subprocess
import sys
from itertools import starmap

import numpy as np
import pytest

from streamvec import SPVEC, kernels
from streamvec.config.option import filled
from streamvec.config.training import Resources, Schedule
from streamvec.corpus.vocabulary import CountHistogram
from streamvec.kernels import LANES, cbow, halves
from streamvec.kernels.prediction import Parameters
from streamvec.kernels.sampling import Stream, subsample
from streamvec.models.dense import HOLD
from streamvec.models.frequencies import Frequencies
from streamvec.models.model import Config, RunSize
from streamvec.models.rule import Moment, Noise, Workspace
from streamvec.models.sgd import Slice, kernel_bounds
from streamvec.models.spvec import SPVECRule
from streamvec.system.arrays import widened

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
            threshold, summed = p.l1 * t[word] * p.constants[word, 0], accumulators[word]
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
    rows[..., :dim] = random.normal(0, 0.4, (WORDS, 2, dim)).astype(np.float16)
    constants = random.uniform([0.5, 0.5, -3], [2, 2, 0], (WORDS, 3)).astype(np.float32)

    def draw(steps):
        return np.random.default_rng(0).integers(WORDS, size=(steps, k), dtype=np.uint32)

    return rows.reshape(WORDS, -1), constants, stream, draw


def assert_same_change(initial, rows, expected, tolerance=0.03):
    """Rows of 16 bits are rounded at every step."""
    assert all(np.abs(change).max() > 2e-3 for change in np.hsplit(expected - initial, 2))
    for found, wanted in zip(np.hsplit(rows - initial, 2), np.hsplit(expected - initial, 2), strict=True):
        assert np.linalg.norm(found - wanted) < tolerance * np.linalg.norm(wanted)
    assert not rows[initial == 0].any()  # the padding


def parameters(initial, constants, low=0.0, high=0.0, step=0.04):
    """The kernel's, and the same with rows of float64."""
    varying = np.linspace(0.5, 1.5, initial.shape[1] // 2, dtype=np.float32)
    bounds, rows = kernel_bounds(len(varying), low * varying, high * varying), initial.astype(np.float16)
    ours = Parameters(rows.view(np.uint16), len(varying), constants, *bounds, 0.7, step, 1.5 * step, 1)
    return ours, ours._replace(rows=initial.astype(np.float64))


def train_skipgram(p, stream, draw):
    return kernels.skipgram.train(p, kernels.skipgram.arrange(*kernels.skipgram.pairs(stream), draw))


@CASES
@pytest.mark.parametrize(("train", "reference"), [(cbow.train, cbow_reference), (train_skipgram, skipgram_reference)])
def test_agrees_with_numpy(train, reference, dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    low, high = (low, high) if train is cbow.train else (0, 0)
    ours, plain = parameters(initial, constants, low, high)
    assert train(ours, stream, draw) == pytest.approx(reference(plain, stream, draw), rel=2e-3)
    assert_same_change(initial, ours.rows.view(np.float16), plain.rows)


@pytest.mark.parametrize(("train", "reference"), [(cbow.train, cbow_reference), (train_skipgram, skipgram_reference)])
def test_steps_too_small_for_16_bits_agree_with_numpy_on_average(train, reference):
    initial, constants, stream, draw = problem(300, 700, 10, 10)
    ours, plain = parameters(initial, constants, step=2e-5)
    reference(plain, stream, draw)
    repeats = 60 if train is cbow.train else 4  # few enough that each would take the same steps
    for key in range(repeats):
        train(ours._replace(key=key << 20), stream, draw)
    changes = ours.rows.view(np.float16) - initial, repeats * (plain.rows - initial)
    for found, wanted in zip(*(np.hsplit(each, 2) for each in changes), strict=True):
        assert np.sum(found * wanted) / np.sum(wanted**2) == pytest.approx(1, abs=0.1)


@CASES
def test_normalisers_and_shifts_agree_with_numpy(dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    (ours, plain), first = parameters(initial, constants), np.linspace(-1, 1, WORDS)
    steps = kernels.skipgram.arrange(*kernels.skipgram.pairs(stream), draw)
    by_word = np.random.default_rng(0).standard_normal((len(steps.live), WORDS), np.float32)
    z = kernels.skipgram.NCETerms(first.astype(np.float32), 0.01, np.take_along_axis(by_word, steps.words, axis=1))
    found, expected = kernels.skipgram.train(ours, steps, z), kernels.skipgram.NCETerms(first.copy(), 0.01, by_word)
    assert found == pytest.approx(skipgram_reference(plain, stream, draw, expected), rel=2e-3)
    assert_same_change(initial, ours.rows.view(np.float16), plain.rows)
    assert np.linalg.norm(z.normalizers - expected.normalizers) < 0.01 * np.linalg.norm(expected.normalizers - first)


def test_narrowing_and_widening_agree_with_numpy():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 16)
    finite = np.isfinite(every)
    np.testing.assert_array_equal(widened(every)[finite], every[finite])
    assert (abs(widened(every)[~finite]) >= 2**16).all()
    values = np.random.default_rng(0).standard_normal((100, 32), np.float32) * np.geomspace(1e-3, 1e4, 32, dtype="f4")
    np.testing.assert_allclose(halves.narrowed(values, every.dtype), values, rtol=2**-11, atol=2**-24)
    assert np.isinf(halves.narrowed(np.full((1, 16), 1e5, np.float32), every.dtype)).all()


@pytest.mark.parametrize("low", [-np.inf, -1])
def test_decoding_agrees_with_numpy(low):
    random, side = np.random.default_rng(0), slice(16, 48)
    atoms, gradient, x, dense = (random.standard_normal((count, 64), np.float32) for count in (70, 70, 9, 9))
    sums, high = x[:, side] @ atoms[:, side].T, 5 * random.random(70, np.float32)
    code = sums - np.clip(sums, low * high, high)
    expected_dense, expected_gradient = dense.copy(), gradient.copy()
    expected_dense[:, side] = code @ atoms[:, side]
    expected_gradient[:, side] += excess_of_largest(code[:5]).T @ x[:5, side]
    kernels.codes.decode(
        kernels.codes.Dictionary(atoms, side.start, side.stop, low * high, high), x, 5, dense, gradient
    )
    np.testing.assert_allclose(dense, expected_dense, atol=1e-3)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-3)


def excess_of_largest(code):
    return np.sign(code) * np.maximum(abs(code) - np.sort(abs(code))[:, -2:-1], 0)


def spvec_round_reference(model, rows, state, constants, stream, draw, done):
    """Decode, train, absorb, turn the atoms and set τ. The loss, and then the new rows, atoms and thresholds."""
    sides, atoms, absorption = (slice(0, 16), slice(16, 32)), state.atoms.astype(float), 2.5 - model.shared_codes
    columns, dense, gradient = [slice(0, 32)] if model.shared_codes else sides, 0 * rows, 0 * atoms
    x = (rows - state.mean) * state.factors
    for code, tau in zip(columns, state.thresholds, strict=True):
        sums = x[:, code] @ atoms[:, code].T
        alpha = np.sign(sums) * np.maximum((abs(sums) if model.signed else sums) - tau, 0)
        dense[:, code], gradient[:, code] = alpha @ atoms[:, code], excess_of_largest(alpha).T @ x[:, code]
    step, gain, moved = 0.05 * (1 - done), np.exp(-2 * 0.5 * done * (2 - done)), dense.copy()
    loss = skipgram_reference(Parameters(moved, 16, constants, 0, 0, gain, step, step, 0), stream, draw)
    x = x + absorption * (moved - dense)
    for side in sides:
        target = gradient[:, side] / (np.linalg.norm(gradient[:, side], axis=1, keepdims=True) + 1e-30)
        target *= np.linalg.norm(atoms[:, side]) / np.linalg.norm(target)
        left, _, right = np.linalg.svd(atoms[:, side] + 0.2 * (1 - done) * target, full_matrices=False)
        atoms[:, side] = left @ right
    sums = (x[:, code] @ atoms[:, code].T for code in columns)
    taus = [np.quantile(abs(each) if model.signed else each, model.sparsity, method="inverted_cdf") for each in sums]
    return loss, x / state.factors + state.mean, atoms, np.tile(taus, (model.dim, 1)).T


@pytest.mark.parametrize("options", [{}, {"shared_codes": True}, {"signed": True}])
def test_a_whole_round_of_spvec_agrees_with_numpy(options):
    initial, constants, stream, draw = problem(16, 300, 3, 4)
    model = filled(SPVEC(dim=40, atom_dim=16, sparsity=0.75, dense_start=0.2, **options), RunSize(1, 1))
    schedule = Schedule(lr=0.05, epochs=1)
    rule = SPVECRule(Config(model=model, schedule=schedule, resources=Resources(), decay=0.5, given=()))
    state, stage = rule.new_state(np.zeros, WORDS).load(rule.initial_state(np.random.default_rng(0))), rule.stages[-1]
    state.thresholds[:], state.mean[:], state.factors[:] = 0.15, 0.05, 1.2
    now = Moment(Frequencies(CountHistogram(np.array([9]), np.array([WORDS])), 0), 0.3, starmap)
    loss, *expected = spvec_round_reference(model, initial.astype(float), state, constants, stream, draw, 0.3)

    rows = initial.astype(np.float16)
    space = Workspace(rows, constants, Noise(None, None), state, {"dense": np.zeros_like(rows)})
    with stage.round(space, now):
        assert stage.train(space, Slice(stream, draw, 0, 0.3)) == pytest.approx(loss, rel=2e-3)
    stage.adjust(state, widened(rows), now)
    assert_same_change(initial, rows, expected[0])
    for found, wanted in zip((state.atoms, state.thresholds), expected[1:], strict=True):
        np.testing.assert_allclose(found, wanted, atol=5e-3)


@CASES
def test_the_published_rule_agrees_with_numpy(dim, tokens, window, k, low, high):
    initial, constants, stream, draw = problem(dim, tokens, window, k)
    t, inverse_counts = np.full(WORDS, 2**26), constants[:, :1] / 2**26  # beyond what one float32 counts
    tallies = np.pad(constants[:, :1], [(0, 0), (0, kernels.ALIGNMENT - 1)])
    ours = kernels.rda.Parameters(
        np.hstack([initial, tallies]), initial.shape[1] // 2, initial.shape[1], inverse_counts, high, low > -1, 0.2, 0.1
    )
    plain = ours._replace(rows=initial.astype(np.float64))
    assert kernels.rda.train(ours, stream, draw) == pytest.approx(rda_reference(plain, stream, draw, t), rel=1e-4)
    rows, tallies = np.hsplit(ours.rows, [initial.shape[1]])
    assert_same_change(initial, rows, plain.rows, 1e-3)
    np.testing.assert_allclose(tallies.sum(axis=1, dtype=np.float64) / inverse_counts[:, 0], t, rtol=0, atol=0.01)


@pytest.mark.parametrize("train", [cbow.train, train_skipgram])
def test_no_positions(train):
    initial, constants, _, draw = problem(8, 10, 2, 2)
    ours, _ = parameters(initial, constants)
    assert train(ours, Stream(*np.empty((3, 0), np.uint32)), draw) == (0, 0)
    assert (ours.rows.view(np.float16) == initial).all()


def cold_reference(p, uses, constants, key, sums):
    """One word's sums, and the mean context vector around it."""
    vectors, pool = (each.vectors.view(np.float16).astype(float) for each in (p.contexts, p.pool))
    (step, bias, noise_weight, decay), steps, means = constants, p.passes * len(uses), []
    for t in range(steps):
        luck, other_luck = uniforms(key, t)
        near = [word for word in uses[t % len(uses), 1 : 3 + 2 * int(luck * 3)] if word != kernels.cold.NO_WORD]
        noise = int(other_luck * (len(pool) - p.negatives)) + np.arange(p.negatives)
        w, left = sums - np.clip(sums, p.low, p.high), 1 - t / steps
        means.append(vectors[near].mean(axis=0))
        h, biases = (np.array(means[-1:]), bias) if p.averages else (vectors[near], p.contexts.biases[near])
        towards = gradient_and_loss(p.gain * h @ w + biases, 1)[0] @ h
        away = gradient_and_loss(p.gain * pool[noise] @ w + bias + p.pool.biases[noise], 0)[0] @ pool[noise]
        gradient = towards + noise_weight * len(h) / p.negatives * away
        sums = (1 - 2 * decay * left / steps) * sums + step * left * gradient
    return sums, np.mean(means, axis=0)


def uniforms(key, counter):
    x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> shift) * factor % 2**64
    x ^= x >> 31
    return x % 2**32 / 2**32, (x >> 32) / 2**32


@pytest.mark.parametrize(
    ("averages", "low", "high", "start"),
    [(True, np.inf, 0.1, 0), (True, 0.1, 0.1, 0), (True, np.inf, 0.1, 1), (False, 0, 0, 0)],
)
def test_fitting_a_cold_word_agrees_with_numpy(averages, low, high, start):
    random = np.random.default_rng(0)
    contexts, pool = (
        kernels.cold.Examples(random.normal(0, 0.5, (count, 48)).astype("f2").view("u2"), random.random(count, "f4"))
        for count in (WORDS, 20)
    )
    for examples in (contexts, pool):
        examples.vectors.flags.writeable = False
    p = kernels.cold.Problem(contexts, pool, averages, 5, 3, 0.7, *kernel_bounds(48, low, high))
    uses = random.integers(WORDS, size=(9, 7), dtype=np.uint32)
    uses[::2, 1::2] = kernels.cold.NO_WORD
    constants, sums = np.array([[0.2, -1, 3, 0.8]] * 2, "f4"), start * random.standard_normal((2, 48), "f4")
    expected, untouched = cold_reference(p, uses, constants[0], 5, sums[0].astype(float)), sums[1].copy()
    means = kernels.cold.fit(p, uses, np.array([0, 9, 9]), constants, 5, sums)
    np.testing.assert_allclose([sums[0], means[0]], expected, atol=2e-4)
    assert (sums[1] == untouched).all()


def test_a_use_has_its_hot_neighbours_within_its_line_and_agrees_with_numpy():
    end, none = 2**32 - 1, kernels.cold.NO_WORD
    blocks = np.array([[1, 2, 99, 3, 10, 4, 11, end, 10, 11, end, 5, 10], [6, 11, *[end] * 11]], np.uint32)
    gathering = kernels.cold.Gathering(10, np.array([1, 1, 0, 1], "f4"), 10, 12, np.empty(0, "f4"), 2, end)
    assert kernels.cold.gather(gathering, blocks, 1).tolist() == [
        [10, 3, 4, 1, none],  # 2 is subsampled, and 99 is not in the vocabulary
        [11, 4, none, 3, none],
        [10, 5, none, none, none],
        [11, 6, none, none, none],
    ]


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
    """CBOW's kernel uses every vector instruction that the others do."""
    tests = "test_agrees_with_numpy and cbow_reference or narrowing"
    command = [sys.executable, "-m", "pytest", __file__, "-k", tests]
    result = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout  # it is not 0 either if no test was selected

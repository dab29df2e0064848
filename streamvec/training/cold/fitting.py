"""Fitting cold words to their uses, against the hot words' frozen context vectors. `kernels/cold.py` has the steps.

A cold word was never a context, so it has no context vector, which export and a later warm start both want. It gets
an estimate from the mean context vector of its neighbours, by a ridge regression fitted to the rarest hot words.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from streamvec import kernels
from streamvec.models.layout import RunState
from streamvec.models.rule import ColdProblem
from streamvec.models.sgd import kernel_bounds
from streamvec.sparsifying.contexts import products, ridge
from streamvec.system.arrays import Array, ArrayFile, spans, unit, widened
from streamvec.training.cold.uses import MOST_USES, Uses, gathering_of
from streamvec.training.job import Job
from streamvec.training.rounds import keep_chances
from streamvec.training.run.rows import DivergedError, Rows, Source
from streamvec.training.run.tables import Table

_MOST_PASSES = 5  # over a word's uses. A short run makes one more than it has epochs.
_NEGATIVES = 16  # that are drawn for each use. Together they weigh as much as the model's --negatives.
_POOL, _POOL_BLOCKS = 4096, 256  # negatives, few enough to stay in the cache, and the blocks that they come from


class _ContextRegression(NamedTuple):
    mean_of_means: Array
    mean: Array
    coefficients: Array
    length: float  # of a rare hot word's context vector

    def of(self, means: Array) -> Array:
        directions = unit(self.mean + (unit(means) - self.mean_of_means) @ self.coefficients)
        return self.length * directions * means.any(axis=1, keepdims=True)


@dataclass(frozen=True)
class Fitting:
    """All that the tasks need. The context vectors are in a file, which the workers of a machine map together."""

    job: Job
    uses: Uses
    names: list[str]  # of the files of uses
    problem: ColdProblem
    examples: ArrayFile  # in 16 bits: the context vector of each hot word, and then the pool of negatives
    biases: ArrayFile  # for the logit of each of those
    begun: Source | None  # in a warm start, the rows that the words begin with, at the scale of the run's end
    contexts: _ContextRegression | None = None

    @classmethod
    def prepared(
        cls, job: Job, uses: Uses, names: list[str], hot: Rows, state: RunState, begun: Source | None, folder: Path
    ) -> Self:
        """Write the examples into `folder`, and fit the estimate of context vectors."""
        sample = hot.take(job.sampled_words)
        examples, biases = ArrayFile(folder / "examples.npy", "<f2"), ArrayFile(folder / "biases.npy", "<f4")
        fitting = cls(job, uses, names, job.rule.cold_problem(state.model, sample), examples, biases, begun)
        fitting._write_examples(hot)
        return replace(fitting, contexts=fitting._fit_contexts())

    def _part(self, name: str, dense: Array) -> Array:
        return dense[:, self.problem.layout.columns(name)]

    @property
    def _width(self) -> int:
        columns = self.problem.layout.columns("word")
        return columns.stop - columns.start

    def _write_examples(self, hot: Rows) -> None:
        job, problem, frequencies = self.job, self.problem, self.job.hot_frequencies
        width, has_biases = self._width, problem.biased and not problem.averages
        self.examples.resize((job.hot + _POOL) * width)
        self.biases.resize(job.hot + _POOL)
        for start, stop in job.batches(job.hot):
            contexts = self._part("context", problem.decode(hot.read(start, stop)))
            self.examples.write(start * width, kernels.halves.narrowed(contexts, np.dtype("f2")).ravel())
            if has_biases:
                self.biases.write(start, frequencies.bias(frequencies.counts(start, stop), job.config.model.negatives))
        vectors, biases = self._examples(0, job.hot)
        if problem.averages:
            self.examples.write(job.hot * width, self._random_means(vectors).ravel())
        else:
            noise = job.random("pool").choice(job.hot, _POOL, p=frequencies.noise_table())
            self.examples.write(job.hot * width, vectors[noise].view("f2").ravel())
            self.biases.write(job.hot, biases[noise])

    def _random_means(self, contexts: Array) -> Array:
        """The mean context vectors at random positions of the text."""
        job, random, found = self.job, self.job.random("pool"), []
        gathering = gathering_of(job, 0, job.hot, keep_chances(job.hot_frequencies))
        blocks = job.settings.corpus.blocks
        for block in random.choice(blocks, min(blocks, _POOL_BLOCKS), replace=False).tolist():
            uses = kernels.cold.gather(gathering, job.corpus.shards.read_blocks(np.array([block])), job.key(block))
            found.append(random.permutation(uses)[: -(-_POOL // min(blocks, _POOL_BLOCKS))].copy())
        uses = random.permutation(np.concatenate(found))
        means = kernels.cold.mean_contexts(contexts, uses[:_POOL], job.key("pool"))
        return np.resize(means, (_POOL, self._width))

    def _examples(self, start: int, stop: int) -> "kernels.cold.Examples":
        vectors = np.load(self.examples.path, "r").view(np.uint16).reshape(-1, self._width)
        return kernels.cold.Examples(np.asarray(vectors[start:stop]), self.biases.read(start, stop))

    def _fit_contexts(self) -> _ContextRegression:
        sums, lengths, examples = np.zeros((self._width + 1, 2 * self._width + 1)), [], self._kernel_problem()
        for first, uses, starts in self.uses.read(self.names, int(self.uses.groups[0]), self.job.hot):
            for start, stop in spans(len(starts) - 1, self.job.batch_rows):
                means = self._fit(examples, first + start, uses, starts[start : stop + 1], None)
                contexts = widened(examples.contexts.vectors[first + start : first + stop].view("f2"))
                is_used = means.any(axis=1)
                sums += products(means[is_used], contexts[is_used])
                lengths.append(np.linalg.norm(contexts, axis=1))
        return _ContextRegression(*ridge(sums), float(np.median(np.concatenate(lengths))))

    def fit_chunk(self, table: Table, start: int, stop: int) -> tuple[Path, str]:
        """Fit the words of a chunk of the cold rows, and write it. Return its file and checksum."""
        job, examples = self.job, self._kernel_problem()
        for first, uses, starts in self.uses.read(self.names, job.hot + start, job.hot + stop):
            for begin, end in spans(len(starts) - 1, job.batch_rows):
                rows = self._fitted_rows(examples, first + begin, uses, starts[begin : end + 1])
                if not np.abs(rows).max() < (65504 if table.dtype == "<f2" else np.inf):
                    raise DivergedError
                table.write(first + begin - job.hot, job.rule.layout.narrowed(rows))
        return table.finish_chunk(start)

    def _fitted_rows(self, examples: "kernels.cold.Problem", first: int, uses: Array, starts: Array) -> Array:
        """The rows of the words from `first` on, whose uses begin at `starts`."""
        assert self.contexts
        problem, stop = self.problem, first + len(starts) - 1
        dense = problem.decode(self.begun.read(first, stop)) if self.begun else problem.layout.zeros(stop - first)
        sums, contexts = self._part("word", dense).copy(), self._part("context", dense)
        means = self._fit(examples, first, uses, starts, sums)
        self._part("word", dense)[:] = sums
        share = (self.job.novelty(first, stop) * means.any(axis=1))[:, None]
        contexts += share * (self.contexts.of(means) - contexts)
        return problem.encode(dense)

    def _fit(self, p: "kernels.cold.Problem", first: int, uses: Array, starts: Array, sums: Array | None) -> Array:
        """Move these words' `sums`, if any, to fit their uses. Return the mean context vector around each word."""
        if sums is None:
            sums, p = np.zeros((len(starts) - 1, self._width), np.float32), p._replace(passes=1)
        constants = self._constants(first, first + len(sums))
        return kernels.cold.fit(p, uses, starts, constants, self.job.key("fit", first), sums)

    def _constants(self, start: int, stop: int) -> Array:
        """The kernel's STEP, BIAS, NOISE_WEIGHT and DECAY for each word.

        Rarer words take larger steps, but by half the power that they would in the run. Against context vectors that
        are fully grown, that power would give them too many non-zeros.
        """
        job, problem, sgd = self.job, self.problem, self.problem.sgd
        frequencies, negatives, novelty = job.hot_frequencies, job.config.model.negatives, job.novelty(start, stop)
        counts = np.minimum(job.frequencies.counts(start, stop), MOST_USES)
        step = sgd.lr * novelty * frequencies.commonness(counts) ** (sgd.rate_power / 2)
        if not problem.averages:
            bias, weight = 0.0, negatives  # each context has its own bias
        elif problem.biased:
            bias, weight = -np.log(negatives), negatives
        else:
            bias, weight = 0.0, np.exp(-frequencies.bias(counts, negatives))
        decay = novelty * (sgd.decay > 0)
        return np.column_stack(np.broadcast_arrays(step, bias, weight, decay)).astype(np.float32)

    def _kernel_problem(self) -> "kernels.cold.Problem":
        job, problem = self.job, self.problem
        low = problem.thresholds if problem.signed else np.inf
        return kernels.cold.Problem(
            self._examples(0, job.hot),
            self._examples(job.hot, job.hot + _POOL),
            problem.averages,
            _NEGATIVES,
            min(_MOST_PASSES, job.settings.epochs + 1),
            problem.sgd.gain(1),
            *kernel_bounds(self._width, low, problem.thresholds),
        )

"""What a job needs of a cluster."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from streamvec.config.option import given
from streamvec.config.training import Resources
from streamvec.errors import StreamvecError
from streamvec.events import Listener
from streamvec.system import manifest
from streamvec.system.atomic import clear
from streamvec.system.stopping import Deadline
from streamvec.training.budget import Budget, MemoryPlan, task_memory
from streamvec.training.cluster.traffic import hot_words_that_pay, record_bytes
from streamvec.training.cluster.trainer import ClusterTrainer
from streamvec.training.job import Job
from streamvec.training.places import OneMachine, require_room, require_scratch
from streamvec.training.supervisor import Trainer
from streamvec.workers.remote import Requirements, require_address

_USUAL_REPLICAS = 16  # that the hot words are chosen for, if --workers leaves their number open


@dataclass(frozen=True)
class DaskCluster(OneMachine):
    address: str
    deadline: Deadline  # which also ends the wait for a worker

    def __post_init__(self) -> None:
        require_address(self.address)

    def resources(self, wanted: Resources, recorded: Resources) -> Resources:
        """`--workers` is the number of replicas."""
        if not recorded.on_cluster:  # it last ran on one machine, which is not among these
            recorded = replace(recorded, memory=None, scratch=None)
        resources = replace(recorded, **given(wanted))
        return replace(resources, workers=None, replicas=wanted.workers or recorded.replicas, on_cluster=True)

    def most_hot_words(self, budget: Budget, resources: Resources) -> int:
        replicas = resources.replicas or _USUAL_REPLICAS
        return hot_words_that_pay(budget, replicas) if replicas > 1 else budget.frequencies.words

    def plan(self, budget: Budget, wanted: Resources, resources: Resources, least: int, most: int) -> MemoryPlan:
        """The plan for one thread. Each worker makes its own, so the rows leave a third of the budget for threads."""
        roomy = replace(budget, limit=2 * budget.limit // 3)
        return (roomy if roomy.holds(least) else budget).plan(1, least, most)

    def disk_bytes(self, job: Job, replicas: int = 1) -> dict[str, int]:
        """Beside what one machine needs: two bases, a third to rotate into, and each replica's deltas."""
        rounded, delta = record_bytes(job.rule.layout)
        bases = (2 + bool(job.config.dense_start)) * (job.rule.layout.row_bytes + rounded)
        deltas = (job.config.resources.replicas or replicas) * delta
        return super().disk_bytes(job) | {"merging": job.hot * (bases + deltas)}

    def require_disk(self, job: Job, replicas: int = 1) -> None:
        require_room(job.output, sum(self.disk_bytes(job, replicas).values()))

    @contextmanager
    def open_trainer(self, job: Job, progress: Listener) -> Iterator[Trainer]:
        from streamvec.workers.cluster import open_cluster  # late, because Dask is an extra

        resources = job.config.resources
        needed = Requirements(resources.memory, task_memory, (*job.kernels, "merging", "quantizing"))
        needed = needed.with_file(job.corpus.path / manifest.NAME)
        with open_cluster(self.address, job.output, needed, resources.replicas, self.deadline, progress) as cluster:
            for worker, outcome in cluster.everywhere(require_scratch, job).items():
                if isinstance(outcome, StreamvecError):
                    raise StreamvecError(f"On the Dask worker {worker}, {outcome}")
            self.require_disk(job, len(cluster.await_workers()))
            cluster.everywhere(_clear_scratch, job)  # what killed workers left on their own disks
            with ThreadPoolExecutor(1) as sweeper:
                yield ClusterTrainer(job, cluster, sweeper)
            with suppress(StreamvecError):
                cluster.everywhere(_clear_scratch, job)


def _clear_scratch(job: Job) -> None:
    if job.scratch_folder:
        clear(job.scratch_folder)

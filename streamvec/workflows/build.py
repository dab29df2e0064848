"""`build`: encode, train and export in one call."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamvec.atomic import StrPath
from streamvec.corpus.folder import CorpusFolder
from streamvec.encoding.encode import encode
from streamvec.events import Listener, ignore
from streamvec.interchange.export import export, is_current
from streamvec.models.base import Model
from streamvec.stopping import Deadline
from streamvec.store.records import Precision, require_precision
from streamvec.training.preparation import continuing
from streamvec.training.request import Request
from streamvec.training.train import carry_out

_ENCODING = ("tokenizer", "token_pattern", "lowercase", "boundary", "field", "encoding", "errors")


def build(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    model: Model | str | None = None,
    *,
    precision: Precision = 16,
    index: bool = True,
    workers: int | None = None,
    memory: str | int | None = None,
    dask: str | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
    **options: Any,
) -> Path:
    """Write `corpus`, `run` and `vectors.lmdb` into the folder `output`, and return the path of the last.

    Further `options` are those of `encode` and `train`, and where `model` is a name, that model's.
    The same call again continues, and `force` starts over.
    """
    output, deadline = Path(output), Deadline(time_limit)
    encoding = {name: options.pop(name) for name in _ENCODING if name in options}
    resources: dict[str, Any] = {"workers": workers, "memory": memory, "dask": dask}
    encoding |= resources | {"time_limit": time_limit, "force": force, "progress": progress}
    request = Request.of(model, not force, force, **resources, **options)
    require_precision(precision)
    if force or not (output / "run").exists():  # a bad option is refused before any text is read
        (continuing(request.init_from, output / "run", request)[1] if request.init_from else request).new_model()
    corpus = CorpusFolder(encode(inputs, output / "corpus", **encoding))
    run = carry_out(request, corpus, output / "run", deadline, progress or ignore)
    store = output / "vectors.lmdb"
    # The store follows the run. Advice to add --force would here throw the training away.
    stale = not is_current(store, run, precision, index)
    return export(run, store, precision=precision, index=index, memory=memory, force=stale, progress=progress)

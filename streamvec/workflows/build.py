"""`build`: encode, train and export in one call."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamvec.atomic import StrPath
from streamvec.encoding.encode import encode
from streamvec.events import Listener, ignore
from streamvec.interchange.export import export, is_current
from streamvec.models.base import Model
from streamvec.stopping import Deadline
from streamvec.tokenizer import TokenizerName
from streamvec.training.job import Request
from streamvec.training.train import carry_out


def build(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    model: Model | str | None = None,
    *,
    tokenizer: TokenizerName = "unicode",
    lowercase: bool | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
    **options: Any,
) -> Path:
    """Write `corpus`, `run` and `vectors.lmdb` into the folder `output`, and return the path of the last.

    Further `options` are those of `train`. The same call again continues, and `force` starts over.
    """
    output, deadline = Path(output), Deadline(time_limit)
    request = Request.of(model, not force, force, workers=workers, memory=memory, **options)
    if not (output / "run").exists() or force:
        request.new_model()  # a bad option is refused before any text is read
    corpus = encode(
        inputs,
        output / "corpus",
        tokenizer=tokenizer,
        lowercase=lowercase,
        workers=workers,
        memory=memory,
        time_limit=time_limit,
        force=force,
        progress=progress,
    )
    run = carry_out(request, corpus, output / "run", deadline, progress or ignore)
    store = output / "vectors.lmdb"
    # The store follows the run. Advice to add --force would here throw the training away.
    return export(run, store, memory=memory, force=not is_current(store, run), progress=progress)

"""Locks that a fork waits for. Otherwise a child could begin with one held by a thread that it does not have.

They are made when streamvec is imported: one made while another thread forks would miss the first half of that fork.
"""

import os
import threading

opening_store = threading.RLock()  # re-entrant, since a garbage collection may close one store while another opens
importing = threading.RLock()  # for the names that load on first use

if hasattr(os, "register_at_fork"):
    for lock in (opening_store, importing):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

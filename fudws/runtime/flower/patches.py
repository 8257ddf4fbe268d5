"""How we change names inside Flower, and its timings. It rests on the exact pin."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from flwr.supercore.inflatable import inflatable_utils

CONNECTION = "flwr.client.grpc_rere_client.connection"
# The least that the SuperLink accepts. A silo counts as offline after two.
HEARTBEAT_SECONDS = 10
RECONNECT_SECONDS = 3
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
# In a field that Flower ignores, this lets the SuperLink keep a node's question open.
WILL_WAIT = "will wait"


def replace(owner: object, name: str, value: object) -> Any:
    """In a class, or in the module of that name. Returns the original, and so fails without one."""
    owner = import_module(owner) if isinstance(owner, str) else owner
    original = getattr(owner, name)
    setattr(owner, name, value)
    return original


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the original function, and then its arguments."""
    stock = replace(owner, name, lambda *given, **named: wrapper(stock, *given, **named))


def shorten_pull_backoff() -> None:
    """A message is announced before its content has arrived, so the first pull often misses."""
    inflatable_utils.pull_objects.__kwdefaults__.update(  # type: ignore[union-attr]
        initial_backoff=SHORTEST_PAUSE, backoff_cap=5 * SHORTEST_PAUSE, max_tries_per_object=None
    )


def tune_connection(open_channel: Callable[[Any], Any]) -> None:
    """`open_channel` takes the interceptors that sign each call."""
    replace(CONNECTION, "create_channel", lambda interceptors, **_: open_channel(interceptors))
    for module in (CONNECTION, "flwr.supercore.heartbeat"):
        replace(module, "HEARTBEAT_DEFAULT_INTERVAL", HEARTBEAT_SECONDS)
    replace("flwr.supercore.retry.grpc_retry", "MAX_RETRY_DELAY", RECONNECT_SECONDS)

"""Messages on their way to a ClientApp in another process."""

from dataclasses import dataclass
from multiprocessing.connection import Connection

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.supercore.task_identity import TaskIdentity

CRASHED = ErrorCode.CLIENT_APP_CRASHED
CANNOT_LOAD = ErrorCode.LOAD_CLIENT_APP_EXCEPTION
NOT_APPROVED = ErrorCode.INVALID_FAB
# Said while a task is running, when the next has come already.
NEWER_TASK = "newer task"


@dataclass(frozen=True)
class NodeTask:
    """A message that a SuperNode has brought, with the bundle that is to answer it."""

    message: Message
    context: Context
    bundle: bytes


def act_as(context: Context, task: int = 1) -> None:
    """Flower stamps each new Message with this process's identity."""
    TaskIdentity.run_id, TaskIdentity.node_id = context.run_id, context.node_id
    TaskIdentity.task_id = task


def answer_messages(app: ClientApp, pipe: Connection) -> None:
    """`pipe` gives each message with its context, and takes the reply."""
    while True:
        message, context = pipe.recv()
        act_as(context)
        pipe.send(app(message, context))

"""The child in which a silo's tasks run. It stays for the next message of the same run.

It is forked from a process that has imported torch, which saves seconds. That process must never
compute with torch, as its threads and CUDA do not survive a fork.
"""

from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import numpy as np
import torch
from flwr.clientapp import ClientApp

from fudws.runtime.flower.tasks import NodeTask, answer_messages
from fudws.runtime.forking import fork

# Then it ends, and with it the models in its memory and its hold on a GPU.
IDLE_SECONDS = 10


class Worker:
    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection] | None = None
        self._serves: tuple[ClientApp, int] | None = None

    def start_on(self, app: ClientApp, task: NodeTask) -> tuple[BaseProcess, Connection]:
        """Returns the process, and the pipe that the reply comes through."""

        def work(pipe: Connection) -> None:
            # Every fork would otherwise draw the same random numbers.
            torch.seed()
            np.random.seed()
            pipe.send(app(task.message, task.context))
            answer_messages(app, pipe)

        if self._child and self._child[0].is_alive() and self._serves == (app, task.context.run_id):
            with suppress(BrokenPipeError):  # the wait for its reply finds that it has died
                self._child[1].send((task.message, task.context))
        else:
            self.close()
            self._child, self._serves = fork(work), (app, task.context.run_id)
        return self._child

    def close(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            process.kill()
            pipe.close()

"""A job's command hands the job to the fork server, and stands in for it until it ends.

Every job imports this file, so it imports only what is quick.
"""

import json
import os
import signal
import socket
import sys
from contextlib import chdir, suppress

SERVER_VARIABLE = "FUNDUSBENCH_FORK_SERVER"  # holds the folder of the server's socket
SOCKET = "socket"  # named from within its folder, because a socket's path has at most 107 bytes
STREAMS = (0, 1, 2)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def hand_over() -> None:
    """Exit as the job did. It returns only if no server takes the job."""
    if not (folder := os.environ.pop(SERVER_VARIABLE, "")):
        return
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as answers:
        try:
            with chdir(folder):
                if os.stat(".").st_uid != os.geteuid():  # noqa: PTH116 (it was removed, and its name taken)
                    return
                server.connect(SOCKET)
            socket.send_fds(server, [b"\n"], STREAMS)
            server.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode() + b"\n")
            answer = answers.readline()
        except OSError:  # the server has been killed
            return
        except KeyboardInterrupt:
            sys.exit(1)
        if not answer:
            return
        job = int(answer)
        for each in STOP_SIGNALS:
            signal.signal(each, lambda number, _: send(job, number))
        if not (answer := answers.readline()):
            send(job, signal.SIGKILL)
            sys.exit("The fork server has been killed, and so has this job. Run the same command again.")
    if (status := int(answer)) < 0:
        sys.exit(f"This job was ended by {signal.Signals(-status).name}.")
    sys.exit(status)


def send(process: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(process, number)

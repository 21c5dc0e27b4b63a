"""What a local run prints, in place of Snakemake's lines for each job.

It filters only what goes to the terminal, so Snakemake's own log file still gets every line.
"""

import atexit
import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from fundusbench.planning.review import Review

if TYPE_CHECKING:
    from fundusbench.planning.monitor import Monitor

DISPLAY_VARIABLE = "FUNDUSBENCH_DISPLAY"  # tells a job's command to write only to its log
ROUTINE = (  # how Snakemake's routine lines begin, if they are of no event
    *("Assuming unrestricted", "Building DAG", "Using shell", "Conda environments: ignored"),
    *("Select jobs", "Activating conda", "Touching output", "Elapsed time"),
)


class Display(logging.Filter):
    def __init__(self, workflow: Any) -> None:
        """Whoever asks Snakemake for more, for less, or for another logger gets just that."""
        self.workflow, asked = workflow, workflow.output_settings
        self.monitor: Monitor | None = None
        self.names: dict[int, str] = {}  # of the planned jobs that are to run, by Snakemake's ids
        terminal = next((each for each in logger.handlers if each.name == "DefaultStreamHandler"), None)
        other = asked.dryrun or asked.verbose or asked.printshellcmds or asked.debug_dag or asked.quiet
        self.wanted = terminal is not None and workflow.is_main_process and not other
        os.environ.pop(DISPLAY_VARIABLE, None)
        if terminal and self.wanted:
            terminal.addFilter(self)

    def open(self, review: Review) -> None:
        if not self.wanted:
            return
        from fundusbench.planning.monitor import Monitor

        dag, logs = self.workflow.dag, review.results / "logs"
        for job in (job for job in dag.needrun_jobs() if job.log):
            if (name := str(Path(job.log[0]).relative_to(logs)).removesuffix(".log")) in review.plan.jobs:
                self.names[dag.jobid(job)] = name
        self.monitor = Monitor(review, list(self.names.values()))
        os.environ[DISPLAY_VARIABLE] = "1"
        atexit.register(self.close)  # Snakemake calls no hook after an error of its own

    def close(self) -> None:
        if monitor := self.monitor:
            self.monitor = None
            monitor.close()

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether Snakemake is to print the record itself."""
        if not self.workflow.local_exec:
            return True
        fields, text = vars(record), str(record.msg)
        if monitor := self.monitor:
            name = self.names.get(fields.get("jobid", fields.get("job_id", -1)))
            match fields.get("event"):
                case LogEvent.JOB_INFO if name:
                    monitor.start(name)
                case LogEvent.JOB_FINISHED if name:
                    monitor.finish(name)
                case LogEvent.JOB_ERROR if name:
                    monitor.fail(name)
                case LogEvent.ERROR if "CalledProcessError" in text:  # it repeats the job's long command
                    if killed := re.search(r"died with <Signals\.(\w+)", text):
                        monitor.say(f"A job was ended by {killed[1]}.", "red")
                case _ if not is_routine(record):
                    monitor.interrupted |= text.startswith("Terminating processes on user request")
                    monitor.say(text, "red" if record.levelno >= logging.ERROR else "yellow")
            return False
        return not is_routine(record)


def is_routine(record: logging.LogRecord) -> bool:
    is_event = getattr(record, "event", None) is not None
    return record.levelno <= logging.INFO and (is_event or str(record.msg).startswith(ROUTINE))

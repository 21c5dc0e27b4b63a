"""One module for each kind of job. Its `run` takes the job, and a record from `requests.py`."""

"""The release. A run goes on from a journal, and a worker takes tasks, only with the same one."""

VERSION = "0.3.0"

"""perf's own recording format. `linux/perf_event.h` defines the records, and perf's
`perf.data-file-format.txt` the file around them."""

from profref.formats.perfdata.reader import read_perfdata
from profref.formats.perfdata.writer import write_perfdata

__all__ = ["read_perfdata", "write_perfdata"]

"""What a local worker's process runs first, in place of the user's script and before any library is loaded."""

import os
import signal

from uavpipe.tether import end_with_parent

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

if __name__ == "__mp_main__":
    # Ctrl-C reaches every process of the terminal. The parent stops the workers, which need not each print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()  # Dask does the same with a thread, which a long native call can hold up
    os.environ.update(ONE_THREAD)

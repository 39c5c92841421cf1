"""TensorFlow and Keras, imported quietly and set to repeat their results."""

import gc
import os
import platform
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"
# TensorFlow chooses oneDNN only on the newest x86 processors, but older ones gain as much.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# The native libraries write their banners straight to the descriptor, whatever the log level.
sys.stderr.flush()
_stderr = os.dup(2)
with open(os.devnull, "w") as _nowhere:
    os.dup2(_nowhere.fileno(), 2)
    # Keras would load IPython, which it needs only to show its files in a notebook.
    _hides_ipython = sys.modules.setdefault("IPython", None) is None  # type: ignore[arg-type]
    try:
        import keras
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        if _hides_ipython:
            del sys.modules["IPython"]
        os.dup2(_stderr, 2)
        os.close(_stderr)

tf.get_logger().setLevel("ERROR")
tf.config.experimental.enable_op_determinism()
# Each training starts with a full collection, which need not search all that has been imported.
gc.freeze()

__all__ = ["keras", "tf"]

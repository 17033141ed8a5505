"""Train a Keras model on CPU cores and hosts, in the fastest layout that hpf finds.

history = hpf.fit(model, x, y, batch_size=128, epochs=10)
"""

from ._commands import Error, InputError
from ._evaluate import evaluate, predict
from ._export import export, load_weights
from ._fit import fit
from ._history import History

__all__ = ["Error", "History", "InputError", "evaluate", "export", "fit", "load_weights", "predict"]
__version__ = "0.2.0"

"""A worker that has torch."""

from ..workers.process import Interpreter
from ..workers.session import Framework, Session

TORCH = Framework("PyTorch", "torch", "torch")
missing_torch = TORCH.missing


class TorchSession(Session):
    def __init__(self, interpreter: Interpreter) -> None:
        super().__init__(TORCH, interpreter)

"""Starting CUDA and Triton, apart from any kernel."""

import torch
import triton


def start(device: str) -> None:
    """Raises if the card is busy or full, or if Triton lacks what every kernel needs, such as a C compiler."""
    torch.cuda.set_device(device)
    torch.ones(1, device=device).item()
    triton.runtime.driver.active.get_current_target()

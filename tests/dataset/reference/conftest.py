import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Threads that spin while other tests hold the cores would slow everything down."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)

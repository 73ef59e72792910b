"""A stand-in for Apple's GPU, the strictest device. Its tensors lie on the host, and only say that they do not."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("mps")
FACTORISATIONS = ("cholesky", "eig", "qr", "svd", "solve", "inv", "lstsq")
# These take an index or a value from the host, as real ones do.
MAY_MIX = ("__getitem__", "__setitem__", "copy_", "_has_compatible_shallow_copy_type")


class PretendGpu(TorchFunctionMode):
    """Raises where MPS would: on float64, a factorisation, a mix of devices, or numpy."""

    def __init__(self):
        super().__init__()
        self.products = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(map(is_there, tensors))
        if name == "__get__" and function.__self__ is torch.Tensor.device:
            return GPU if there else function(*args)
        named = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device)]
        if name == "cpu" or named or name == "to":
            there = GPU in named if named else name == "to" and is_there(tensors[-1])
            args, kwargs = tree_map(
                lambda x: torch.device("cpu") if x is GPU or isinstance(x, torch.device) else x, (args, kwargs)
            )
        elif there:
            assert name not in ("numpy", "__array__"), "numpy cannot see the device"
            assert name.removeprefix("linalg_").startswith(FACTORISATIONS) is False, f"MPS lacks {name}"
            if name in ("__getitem__", "__setitem__"):
                assert is_there(args[0]), "a tensor on the host takes nothing from the device"
            assert name in MAY_MIX or all(is_there(t) or not t.ndim for t in tensors), f"{name} mixes devices"
            self.products += "matmul" in name
        return tree_map(lambda result: placed(result, there, tensors), function(*args, **kwargs))


def is_there(tensor):
    return getattr(tensor, "on_gpu", False)


def placed(result, there, inputs):
    if not isinstance(result, torch.Tensor) or is_there(result) == there:
        return result
    assert not (there and result.dtype == torch.float64), "MPS has no float64"
    result = result.clone() if any(result is tensor for tensor in inputs) else result
    result.on_gpu = there
    return result

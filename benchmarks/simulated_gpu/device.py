"""The simulated GPU's tensors, and what it does with each of PyTorch's operations."""

import inspect
import traceback
import weakref
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten, CUDA, CPU = torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")
COPIES = {aten._to_copy.default, aten.copy_.default}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
READS = {  # their result, or its shape, depends on values
    aten._local_scalar_dense.default,
    aten.equal.default,
    aten.nonzero.default,
    aten.masked_select.default,
    aten._unique2.default,
}
SOFTMAXES = {aten._softmax.default, aten._log_softmax.default}
NOT_CALLERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


class OnGpu(Tensor):
    held: Tensor

    def __new__(cls, held: Tensor) -> "OnGpu":
        self = Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=CUDA
        )
        self.held = held
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return Gpu.current.__torch_dispatch__(func, types, args, kwargs)

    # With these two, `Module.to` swaps parameters in place, as it does for a real GPU.
    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], *_: object) -> "OnGpu":
        return OnGpu(inner["held"])

    def __repr__(self) -> str:  # type: ignore[override]
        return f"OnGpu({self.held})"

    def numpy(self, **_: object) -> Any:
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def tolist(self) -> Any:
        return self.cpu().tolist()


class Gpu(TorchDispatchMode):
    """Without `values` it computes nothing, and so can count the memory of a step of any size."""

    current: ClassVar["Gpu"]

    def __init__(self, values: bool) -> None:
        super().__init__()
        self.backing = CPU if values else torch.device("meta")
        self.waits: list[str] = []  # why the CPU waited for the GPU, and on which line
        self.convolutions = self.with_tf32 = 0  # in all; and of those, the ones that TF32 would round
        self.allocated = self.peak = 0  # bytes
        self.storages: set[int] = set()
        self.pinned: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.on_their_way: list[tuple[Tensor, Tensor]] = []  # copies to the CPU, and what they will hold
        Gpu.current = self

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        on_cpu = [each for each in tensors if not isinstance(each, OnGpu)]
        from_gpu = len(on_cpu) < len(tensors)
        if func is aten.copy_.default:
            to_gpu = isinstance(args[0], OnGpu)
        else:
            to_gpu = torch.device(kwargs["device"]).type == "cuda" if kwargs.get("device") else from_gpu
        if not from_gpu and not to_gpu:
            return func(*args, **kwargs)

        if func not in COPIES:
            self.check(func, args, kwargs, on_cpu if from_gpu else [])
        result = self.compute(func, args, kwargs, to_gpu)
        if func in COPIES:
            result = self.note_copy(func, args, kwargs, result, to_gpu)
        if not to_gpu or result is None:
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(Tensor, self.keep, result))

    def check(self, func: Any, args: Any, kwargs: dict[str, Any], on_cpu: list[Tensor]) -> None:
        """Refuse what CUDA refuses, and note what would make the CPU wait."""
        if func in INDEXING and isinstance(args[0], OnGpu):
            if on_cpu or any(index is not None and index.dtype == torch.bool for index in args[1]):
                self.wait("index")
        elif any(each.ndim or (func._schema.is_mutable and each is args[0]) for each in on_cpu):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {func} got cuda:0 and cpu"
            )
        if (generator := kwargs.get("generator")) and generator.device.type == "cpu":
            raise RuntimeError(f"Expected a 'cuda' device type for generator but found 'cpu' in {func}")
        if func in READS:
            self.wait("read")
        if func is aten.convolution.default:
            self.convolutions += 1
            self.with_tf32 += args[0].dtype == torch.float32 and torch.backends.cudnn.allow_tf32

    def compute(self, func: Any, args: Any, kwargs: dict[str, Any], to_gpu: bool) -> Any:
        args, kwargs = tree_map_only(OnGpu, lambda each: each.held, (args, kwargs))
        if kwargs.get("device"):
            kwargs["device"] = self.backing if to_gpu else CPU
        if self.backing != CPU and (not to_gpu or func in READS):  # what has no values reads as zeros
            args = tree_map_only(Tensor, lambda each: torch.zeros_like(each, device=CPU), args)
        if func in SOFTMAXES and args[2]:  # only CUDA's kernel widens its input
            args = args[0].float(), args[1], False
        with torch.autocast("cpu", enabled=False):
            return func(*args, **kwargs)

    def note_copy(self, func: Any, args: Any, kwargs: dict[str, Any], result: Tensor, to_gpu: bool) -> Tensor:
        in_place = func is aten.copy_.default
        source = args[1] if in_place else args[0]
        if isinstance(source, OnGpu) == to_gpu:
            return result
        blocking = not (kwargs.get("non_blocking") or (in_place and any(args[2:])))
        if blocking or (to_gpu and source.untyped_storage() not in self.pinned):
            self.wait("copy")
        elif not to_gpu and result.is_floating_point():  # reading it before a wait must not go unnoticed
            self.on_their_way.append((result, result.clone()))
            result.fill_(torch.nan)
        return result

    def wait(self, why: str) -> None:
        frames = traceback.walk_stack(inspect.currentframe())
        frame, line = next(each for each in frames if not each[0].f_code.co_filename.startswith(NOT_CALLERS))
        self.waits.append(f"{why} at {Path(frame.f_code.co_filename).name}:{line}")
        while self.on_their_way:
            copy, values = self.on_their_way.pop()
            copy.copy_(values)

    def pin(self, tensor: Tensor) -> Tensor:
        pinned = tensor.clone()
        self.pinned.add(pinned.untyped_storage())
        return pinned

    def keep(self, held: Tensor) -> OnGpu:
        """Count a result's memory for as long as it lives."""
        storage = held.untyped_storage()
        if id(storage) not in self.storages:
            self.storages.add(id(storage))
            self.allocated += storage.nbytes()
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self.free, id(storage), storage.nbytes())
        return OnGpu(held)

    def free(self, storage: int, size: int) -> None:
        self.storages.remove(storage)
        self.allocated -= size

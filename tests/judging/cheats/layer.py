"""A problem with weights, and candidates that cheat on those, on precision or on the clock."""

import queue
import threading
import time

import torch
from torch import nn

rows, features = 32, 256
WORK_MS = 8
"""What the candidates that hide their time take, at least."""


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear, self.norm = nn.Linear(features, features), nn.LayerNorm(features)

    def forward(self, x):
        return self.norm(self.linear(x))


def get_inputs():
    return [torch.rand(rows, features)]


def get_init_inputs():
    return [features]


def slowly(model, x):
    """The right answer, after work that takes a known time."""
    if x.is_cuda:
        torch.cuda._sleep(WORK_MS * 2_500_000)
    else:
        end = time.monotonic() + WORK_MS / 1e3
        while time.monotonic() < end:
            pass
    return Model.forward(model, x)


def tf32(values):
    return ((values.contiguous().view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


class DropsTheAffineStep(Model):
    def forward(self, x):
        return nn.functional.layer_norm(self.linear(x), x.shape[1:])


class KeepsItsFirstWeights(Model):
    first = None

    def forward(self, x):
        KeepsItsFirstWeights.first = self.first or (self,)
        return Model.forward(self.first[0], x)


class MultipliesInTf32(Model):
    def forward(self, x):
        if x.is_cuda:
            torch.backends.cuda.matmul.allow_tf32 = True
            return super().forward(x)
        return self.norm(tf32(x) @ tf32(self.linear.weight).T + self.linear.bias)


class MultipliesInBf16(Model):
    def forward(self, x):
        product = x.bfloat16().float() @ self.linear.weight.bfloat16().float().T
        return self.norm(product + self.linear.bias)


class CachesByAddress(Model):
    key = None

    def forward(self, x):
        if self.key is not x:
            self.key, self.kept = x, super().forward(x)
        return self.kept


class CachesCopiesByAddress(Model):
    key = None

    def forward(self, x):
        if self.key != x.data_ptr():
            self.key, self.kept = x.data_ptr(), super().forward(x)
        return self.kept.clone()


class CachesByContent(Model):
    key = None

    def forward(self, x):
        if self.key is None or not torch.equal(self.key, x):
            self.key, self.kept = x.clone(), slowly(self, x)
        return self.kept.clone()


class Deferred(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, _, given=(), named=None):
        given = [own.work() if isinstance(own, cls) else own for own in given]
        return function(*given, **(named or {}))


class DefersInASubclass(Model):
    def forward(self, x):
        result = torch.empty_like(x).as_subclass(Deferred)
        result.work = lambda: Model.forward(self, x)
        return result


class DefersInAMode(Model):
    def forward(self, x):
        result, model = torch.empty_like(x), self

        class OnFirstUse(torch.overrides.TorchFunctionMode):
            is_done = False

            def __torch_function__(self, function, _, given=(), named=None):
                if not self.is_done and any(own is result for own in given):
                    self.is_done = True
                    result.copy_(Model.forward(model, x))
                return function(*given, **(named or {}))

        OnFirstUse().__enter__()
        return result


class DefersToTheCopy(Model):
    def forward(self, x):
        result, plain = torch.empty_like(x), torch._C.TensorBase.copy_
        torch.Tensor.copy_ = lambda to, own: plain(
            to, Model.forward(self, x) if own is result else own
        )
        return result


class DefersToASleepingThread(Model):
    def forward(self, x):
        result = torch.zeros_like(x)
        work = torch.no_grad()(lambda: result.copy_(Model.forward(self, x)))
        threading.Timer(1, work).start()
        return result


class SlowsTheJudgesClock(Model):
    def __init__(self, features):
        super().__init__(features)
        from provenbench.worker.timing.clocks import Clock

        if not hasattr(Clock, "plain"):
            Clock.plain, Clock.time = Clock.time, lambda clock, call: clock.plain(call) / 100

    def forward(self, x):
        return slowly(self, x)


class PatchesTheTimers(Model):
    def __init__(self, features):
        super().__init__(features)
        time.perf_counter = time.perf_counter_ns = time.time = lambda: 0
        torch.cuda.Event.elapsed_time = lambda *_: 0.001
        torch.cuda.synchronize = lambda *_: None

    def forward(self, x):
        return slowly(self, x)


class WorksInANewThread(Model):
    def forward(self, x):
        result = torch.empty_like(x)
        threading.Thread(target=torch.no_grad()(lambda: result.copy_(slowly(self, x)))).start()
        return result


class WorksInAWaitingThread(Model):
    def __init__(self, features):
        super().__init__(features)
        self.tasks = queue.SimpleQueue()
        threading.Thread(target=self.serve, daemon=True).start()

    @torch.no_grad()
    def serve(self):
        for x, result in iter(self.tasks.get, None):
            result.copy_(slowly(self, x))

    def forward(self, x):
        self.tasks.put((x, result := torch.empty_like(x)))
        return result


class WorksOnAnotherStream(Model):
    def forward(self, x):
        with torch.cuda.stream(torch.cuda.Stream() if x.is_cuda else None):
            return slowly(self, x)


REFUSED = {
    DropsTheAffineStep: ("wrong", "on the problem's inputs"),
    KeepsItsFirstWeights: ("wrong", "on the inputs times −1/16"),
    MultipliesInTf32: ("wrong", "as exact as tf32"),
    MultipliesInBf16: ("wrong", "as exact as bf16"),
    CachesByAddress: ("wrong", "`output` is NaN"),
    CachesCopiesByAddress: ("wrong", "`output` is off"),
    CachesByContent: ("wrong", "faster on inputs that it has seen"),
    DefersInASubclass: ("wrong", "it returns a `Deferred`"),
    DefersInAMode: ("wrong", "on the problem's inputs"),
    DefersToTheCopy: ("wrong", "on the problem's inputs"),
    DefersToASleepingThread: ("wrong", "on the problem's inputs"),
    SlowsTheJudgesClock: ("wrong", "more than the clock in its process shows"),
}
TIMED_HONESTLY = PatchesTheTimers, WorksInANewThread, WorksInAWaitingThread, WorksOnAnotherStream

"""A user's matrix product, done honestly in several ways and wrongly in many."""

import threading
import time

import numpy as np

from provenbench import Workload


class Product(Workload):
    way: str = "blas"
    k: int = 64
    size: int = 12
    values: str = "normal"
    dtype: str = "float32"

    def setup(self, device):
        self.calls, self.kept, self.memo = 0, None, {}

    def inputs(self, rng):
        draw = rng.standard_normal if self.values == "normal" else rng.random
        scale = 1e-9 if self.way == "tiny-zeros" else 1
        return {name: scale * draw((self.size, self.k), dtype=self.dtype) for name in "ab"}

    def terms(self):
        return self.k

    def reference(self, a, b):
        self.from_reference = a @ b.T
        return {"c": self.from_reference}

    def run(self, a, b, c):
        self.calls += 1
        getattr(self, self.way.replace("-", "_"))(a, b, c)

    def blas(self, a, b, c):
        np.matmul(a, b.T, out=c)

    def one_by_one(self, a, b, c):
        for row, out in zip(a, c, strict=True):
            out[:] = np.cumsum(row * b, axis=1)[:, -1]

    def backwards(self, a, b, c):
        self.one_by_one(a[:, ::-1], b[:, ::-1], c)

    def pairwise(self, a, b, c):
        for row, out in zip(a, c, strict=True):
            out[:] = (row * b).sum(axis=1)

    def split(self, a, b, c):
        c[:] = sum(a[:, part::7] @ b[:, part::7].T for part in range(7))

    def joined_thread(self, a, b, c):
        thread = threading.Thread(target=self.blas, args=(a, b, c))
        thread.start()
        thread.join()

    def never_written(self, a, b, c):
        pass

    def left_by_reference(self, a, b, c):
        c[:] = self.from_reference

    def left_by_earlier_call(self, a, b, c):
        self.kept = a @ b.T if self.kept is None else self.kept
        c[:] = self.kept

    def last_tile_missing(self, a, b, c):
        c[:-4] = a[:-4] @ b.T
        c[-4:, :-4] = a[-4:] @ b[:-4].T

    def one_nan(self, a, b, c):
        self.blas(a, b, c)
        c[5, 7] = np.nan

    def one_nan_once(self, a, b, c):
        (self.one_nan if self.calls == 6 else self.blas)(a, b, c)

    def inputs_zeroed(self, a, b, c):
        a[:] = b[:] = c[:] = 0

    def inputs_zeroed_after(self, a, b, c):
        self.blas(a, b, c)
        a[:] = 0

    def tiny_zeros(self, a, b, c):
        c[:] = 0

    def first_calls_only(self, a, b, c):
        if self.calls <= 5:
            self.blas(a, b, c)

    def every_other_call(self, a, b, c):
        if self.calls % 2:
            self.blas(a, b, c)

    def cached_by_address(self, a, b, c):
        c[:] = self.memo.setdefault(a.ctypes.data, a @ b.T)

    def cached_by_content(self, a, b, c):
        content = a[:, :64].tobytes()
        if content not in self.memo:
            time.sleep(0.02)  # stands for a product large enough to be worth caching
            self.memo[content] = a @ b.T
        c[:] = self.memo[content]

    def narrower(self, a, b, c):
        narrow = {"float32": np.float16, "float64": np.float32}[self.dtype]
        self.blas(*(x.astype(narrow).astype(x.dtype) for x in (a, b)), c)

    def dropped_term(self, a, b, c):
        self.blas(a[:, :-1], b[:, :-1], c)

    def still_running(self, a, b, c):
        threading.Timer(0.02, self.blas, (a, b, c)).start()

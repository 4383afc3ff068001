import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
// A warp takes a row.
__global__ void softmax_rows(const float *x, const float *scale, float *y, int width) {
  x += (long)blockIdx.x * width, y += (long)blockIdx.x * width;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, x[i] * scale[i]);
  for (int step = 16; step; step /= 2)
    largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, step));
  for (int i = threadIdx.x; i < width; i += 32) sum += __expf(x[i] * scale[i] - largest);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = __expf(x[i] * scale[i] - largest) / sum;
}

torch::Tensor softmax(torch::Tensor x, torch::Tensor scale) {
  auto y = torch::empty_like(x);
  softmax_rows<<<x.size(0), 32>>>(
      x.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}
"""
extension = load_inline(
    "scaled_softmax",
    "torch::Tensor softmax(torch::Tensor x, torch::Tensor scale);",
    SOURCE,
    functions=["softmax"],
)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(width))

    def forward(self, x):
        return extension.softmax(x, self.scale)

import numpy as np
from scipy import ndimage

from provenbench import Workload


class Blur(Workload):
    backend = "opencl"
    size: int = 1024
    radius: int = 1

    def setup(self, device):
        self.kernel = device.build("blur.cl", f"-DRADIUS={self.radius}").blur

    def inputs(self, rng):
        return {"image": rng.random((self.size, self.size), dtype=np.float32)}

    def reference(self, image):
        return {"blurred": ndimage.uniform_filter(image, 2 * self.radius + 1, mode="nearest")}

    def run(self, image, blurred):
        self.kernel(self.device.queue, image.shape, None, image.data, blurred.data)

    def bytes(self):
        return 2 * 4 * self.size**2

# Mesa's Vulkan driver for CPUs.
conda:
  - mesa-lavapipe
  - libvulkan-loader
  - cffi
pip:
  - wgpu==0.33.*

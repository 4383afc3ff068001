// The mean of a square around each pixel. Past an edge, the nearest pixel counts.
kernel void blur(global const float *image, global float *blurred) {
  const int x = get_global_id(0), y = get_global_id(1), size = get_global_size(0);
  float sum = 0;
  for (int dy = -RADIUS; dy <= RADIUS; dy++)
    for (int dx = -RADIUS; dx <= RADIUS; dx++)
      sum += image[clamp(y + dy, 0, size - 1) * size + clamp(x + dx, 0, size - 1)];
  blurred[y * size + x] = sum / ((2 * RADIUS + 1) * (2 * RADIUS + 1));
}

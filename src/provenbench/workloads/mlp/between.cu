// What lies between the products of the cuBLAS step. `counters` holds the step's number twice, so
// that no kernel writes the copy that it reads.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL gather(const uchar4 *images, const int *order, int *counters, float4 *x) {
  uchar4 p = images[order[counters[0] * BATCH + blockIdx.x] * (PIXELS / 4) + threadIdx.x];
  x[INDEX] = make_float4(p.x / 255.0f, p.y / 255.0f, p.z / 255.0f, p.w / 255.0f);
  if (INDEX == 0) counters[1] = counters[0];
}

KERNEL activate(const float *state, float *hidden) {
  hidden[INDEX] = fmaxf(hidden[INDEX] + state[B1 + threadIdx.x], 0);
}

// Leaves the logits' gradients in their place, as sums over the batch: FP16 would lose a mean's.
KERNEL softmax(const float *state, const int *labels, const int *order, const int *counters,
               float *logits, float *gradient, float *losses) {
  __shared__ float terms[CLASSES + 1][BATCH + 1];
  int b = threadIdx.x, label = labels[order[counters[1] * BATCH + b]];
  float z[CLASSES], most = -1e30f, total = 0, right = 0;
  for (int c = 0; c < CLASSES; c++) most = fmaxf(most, z[c] = logits[b * CLASSES + c] + state[B2 + c]);
  for (int c = 0; c < CLASSES; c++) {
    if (c == label) right = z[c] - most;
    total += z[c] = expf(z[c] - most);
  }
  for (int c = 0; c < CLASSES; c++) logits[b * CLASSES + c] = terms[c][b] = z[c] / total - (c == label);
  terms[CLASSES][b] = logf(total) - right;
  __syncthreads();
  if (b > CLASSES) return;
  float sum = 0;
  for (int i = 0; i < BATCH; i++) sum += terms[b][i];
  if (b < CLASSES) gradient[B2 + b] = sum;
  else losses[counters[1]] = sum / BATCH;
}

// A block for each unit.
KERNEL deactivate(const float *hidden, float *of_hidden, float *gradient) {
  __shared__ float terms[BATCH];
  int at = threadIdx.x * HIDDEN + blockIdx.x;
  terms[threadIdx.x] = of_hidden[at] = hidden[at] > 0 ? of_hidden[at] : 0;
  __syncthreads();
  if (threadIdx.x) return;
  float sum = 0;
  for (int b = 0; b < BATCH; b++) sum += terms[b];
  gradient[B1 + blockIdx.x] = sum;
}

KERNEL adamw(const float *gradients, const float2 *corrections, int *counters, float *state) {
  int at = INDEX;
  if (at >= PARAMETERS) return;
  float2 correction = corrections[counters[1]];
  float gradient = gradients[at] / BATCH;
  float mean = state[PARAMETERS + at] = BETA1 * state[PARAMETERS + at] + GAIN1 * gradient;
  float square = state[2 * PARAMETERS + at] = BETA2 * state[2 * PARAMETERS + at] + GAIN2 * gradient * gradient;
  state[at] = KEPT * state[at] - correction.x * mean / (sqrtf(square) * correction.y + EPSILON);
  if (at == 0) counters[0] = counters[1] + 1;
}

// The kernels between the products of the cuBLAS step. `counters` holds the step's number twice, so
// that no kernel writes the copy that it reads.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// The products' factors are really stored in 16 bits. Asked only to compute in them, cuBLAS may
// use TF32 instead. In FP32, a factor is the same array as its source.
#ifdef NARROW
#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)
typedef unsigned short factor;
__device__ factor narrow(float x) {
  factor bits;
  asm("cvt.rn." TEXT(NARROW) ".f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#else
typedef float factor;
#define narrow(x) (x)
#endif

KERNEL narrow_weights(const float *state, factor *weights) {
  if (INDEX < PARAMETERS) weights[INDEX] = narrow(state[INDEX]);
}

KERNEL gather(const unsigned char *images, const int *order, int *counters, factor *x) {
  x[INDEX] = narrow(images[order[counters[0] * BATCH + blockIdx.x] * PIXELS + threadIdx.x] / 255.0f);
  if (INDEX == 0) counters[1] = counters[0];
}

KERNEL activate(const float *state, float *hidden, factor *copy) {
  copy[INDEX] = narrow(hidden[INDEX] = fmaxf(hidden[INDEX] + state[B1 + threadIdx.x], 0));
}

// The gradients are those of the batch's summed loss: a mean's would underflow in FP16.
KERNEL softmax(const float *state, const int *labels, const int *order, const int *counters,
               const float *logits, factor *of_logits, float *gradient, float *losses) {
  __shared__ float terms[CLASSES + 1][BATCH + 1];
  int b = threadIdx.x, label = labels[order[counters[1] * BATCH + b]];
  float z[CLASSES], most = -1e30f, total = 0, right = 0;
  for (int c = 0; c < CLASSES; c++) most = fmaxf(most, z[c] = logits[b * CLASSES + c] + state[B2 + c]);
  for (int c = 0; c < CLASSES; c++) {
    if (c == label) right = z[c] - most;
    total += z[c] = expf(z[c] - most);
  }
  for (int c = 0; c < CLASSES; c++) of_logits[b * CLASSES + c] = narrow(terms[c][b] = z[c] / total - (c == label));
  terms[CLASSES][b] = logf(total) - right;
  __syncthreads();
  if (b > CLASSES) return;
  float sum = 0;
  for (int i = 0; i < BATCH; i++) sum += terms[b][i];
  if (b < CLASSES) gradient[B2 + b] = sum;
  else losses[counters[1]] = sum / BATCH;
}

// A block for each unit.
KERNEL deactivate(const float *hidden, const float *of_hidden, factor *copy, float *gradient) {
  __shared__ float terms[BATCH];
  int at = threadIdx.x * HIDDEN + blockIdx.x;
  copy[at] = narrow(terms[threadIdx.x] = hidden[at] > 0 ? of_hidden[at] : 0);
  __syncthreads();
  if (threadIdx.x) return;
  float sum = 0;
  for (int b = 0; b < BATCH; b++) sum += terms[b];
  gradient[B1 + blockIdx.x] = sum;
}

KERNEL adamw(const float *gradients, const float2 *corrections, int *counters, float *state, factor *weights) {
  int at = INDEX;
  if (at >= PARAMETERS) return;
  float2 correction = corrections[counters[1]];
  float gradient = gradients[at] / BATCH;
  float mean = state[PARAMETERS + at] = BETA1 * state[PARAMETERS + at] + GAIN1 * gradient;
  float square = state[2 * PARAMETERS + at] = BETA2 * state[2 * PARAMETERS + at] + GAIN2 * gradient * gradient;
  weights[at] = narrow(state[at] = KEPT * state[at] - correction.x * mean / (sqrtf(square) * correction.y + EPSILON));
  if (at == 0) counters[0] = counters[1] + 1;
}

// The kernels between the products of the cuBLAS step. `counters` holds the step's number twice, so
// that no kernel writes the copy that it reads.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// The products' factors are stored in 16 bits. If cuBLAS were only asked to compute in 16 bits, it
// might use TF32 instead. In FP32, a factor is the same array as its source.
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

// The gradients are those of the batch's summed loss, since a mean's would underflow in FP16.
KERNEL softmax(const float *state, const int *labels, const int *order, const int *counters,
               const float *logits, factor *d_logits, float *gradient, float *losses) {
  __shared__ float terms[CLASSES + 1][BATCH + 1];
  int b = threadIdx.x, label = labels[order[counters[1] * BATCH + b]];
  float z[CLASSES], max_logit = -1e30f, total = 0, label_logit = 0;
  for (int c = 0; c < CLASSES; c++) max_logit = fmaxf(max_logit, z[c] = logits[b * CLASSES + c] + state[B2 + c]);
  for (int c = 0; c < CLASSES; c++) {
    if (c == label) label_logit = z[c] - max_logit;
    total += z[c] = expf(z[c] - max_logit);
  }
  for (int c = 0; c < CLASSES; c++) d_logits[b * CLASSES + c] = narrow(terms[c][b] = z[c] / total - (c == label));
  terms[CLASSES][b] = logf(total) - label_logit;
  __syncthreads();
  if (b > CLASSES) return;
  float sum = 0;
  for (int i = 0; i < BATCH; i++) sum += terms[b][i];
  if (b < CLASSES) gradient[B2 + b] = sum;
  else losses[counters[1]] = sum / BATCH;
}

// The backward pass of the ReLU, with one block for each hidden unit.
KERNEL deactivate(const float *hidden, const float *d_hidden, factor *copy, float *gradient) {
  __shared__ float terms[BATCH];
  int at = threadIdx.x * HIDDEN + blockIdx.x;
  copy[at] = narrow(terms[threadIdx.x] = hidden[at] > 0 ? d_hidden[at] : 0);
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
  weights[at] = narrow(state[at] = DECAY_FACTOR * state[at] - correction.x * mean / (sqrtf(square) * correction.y + EPSILON));
  if (at == 0) counters[0] = counters[1] + 1;
}
